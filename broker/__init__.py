"""The broker: relays sealed envelopes between the devices of an account and tracks their presence."""
