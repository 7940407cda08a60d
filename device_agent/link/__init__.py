"""The link to the broker, whom this device trusts across it, and what devices can say to each other."""
