"""What replicas tell each other. Scripts write these too, so each is one letter and its payload."""

# On a device's channel.
WAKE = b"w"  # there is mail
FRAME = b"f"  # an encoded frame to pass on

# On an account's channel.
ROSTER = b"r"  # it has changed
PRESENCE = b"p"  # a sighting follows
