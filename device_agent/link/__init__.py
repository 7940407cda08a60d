"""The link to the broker, and all that crosses it: sealing, mail, remote calls and pairing."""
