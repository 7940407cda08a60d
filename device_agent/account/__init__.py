"""Entering and leaving an account, its devices, and the broker that this device may host."""
