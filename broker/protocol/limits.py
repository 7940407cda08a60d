"""Limits and timings that both ends of a link rely on."""

# One WebSocket message, in either direction. The longest roster fits, and so do two full envelopes.
MAX_MESSAGE_BYTES = 1 << 20

# An envelope's sealed body. It holds fifteen messages of the greatest length, or one large read.
MAX_BODY_BYTES = 256 << 10

# What a stranger may hand to an inviter, and get back: each can hold an account's roster.
MAX_PAIRING_BYTES = 768 << 10

MAX_DEVICES = 256
MAX_FRIENDS = 256
MAX_NAME_LENGTH = 64

# Past this length a roster takes only revocations, which must never be refused.
MAX_ROSTER_GROWTH = 1024

# A day more than the longest life of a message. A receiver takes messages strictly in order, expired
# ones too, so one trimmed early would hold up those behind it until their sender came back.
MAX_KEEP_S = 8 * 86400

INVITE_S = 600
# A used invite counts until it expires, and a script may pair a whole account in those ten minutes.
MAX_OPEN_INVITES = MAX_DEVICES + 64

HEARTBEAT_S = 10.0

# Two missed heartbeats and a half: one late packet is no outage.
SILENCE_IN_HEARTBEATS = 2.5
