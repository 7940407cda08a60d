"""Runs the adapters of the connected harnesses, and starts chats in them."""
