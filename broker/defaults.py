"""The broker's own limits and timings. Those that devices rely on too are in `broker.protocol.limits`."""

MIB = 1 << 20

LISTEN = "127.0.0.1:7420"

# Long enough to change networks or restart an agent without showing as offline.
RECONNECT_GRACE_S = 60.0

# Mailboxes

# What one device may have waiting for another: 10,000 messages of 4,000 four-byte characters, and half again.
MAILBOX_QUOTA_BYTES = 256 * MIB

# An account's mail may come to this many such quotas, so that it cannot fill Redis for the others. A mailbox
# that holds less than the floor always takes more: mail for absent devices does not stop the present ones.
QUOTAS_AN_ACCOUNT = 2
MAILBOX_FLOOR_BYTES = 1 * MIB

# Receipts are small, and a friend has few tasks pending. A friend's devices share one quota for each lane.
RECEIPTS_QUOTA_BYTES = 32 * MIB
FRIEND_QUOTA_BYTES = 8 * MIB

# Posts with the same header that arrive together share a stream entry, up to this size.
BUNDLE_BYTES = 256 << 10

# Bounds one read of a mailbox to about a window.
BUNDLES_A_READ = 16

# Mail that is sent and not yet acknowledged. It keeps a fast link busy and a slow reader cheap.
MAIL_WINDOW_BYTES = 4 * MIB

# Acknowledged mail is deleted this much later, so that its fsync does not stand before the next post.
ACK_DELAY_S = 0.05

# How long the friends of a removed device can still fetch the proof of that.
FORMER_FRIENDS_S = 90 * 86400

# One account

# Its posts on their way to Redis. Past this the broker stops reading from those who send more.
POST_WINDOW_BYTES = 2 * MIB

# Its share of the broker's time where it has company, and how much it can take at a stretch. That is some
# 2 MB of mail a second, about what an agent can store, and leaves the broker idle when another's post comes.
FAIR_SHARE = 0.05
ACCOUNT_BURST_S = 0.02

# The time that the broker and Redis are taken to spend on a byte in or out, and on a request, once parsed.
BYTE_S = 10e-9
REQUEST_S = 200e-6

# One connection

# Output that a device has not read. Past the first, live envelopes bounce; past the second, it is cut off.
CONGESTED_BYTES = 8 * MIB
MAX_UNREAD_BYTES = 16 * MIB

# The share of the event loop that one socket can take, and how long it can hold the loop at a stretch.
LOOP_SHARE = 0.5
LOOP_BURST_S = 0.005

# Requests, heartbeats and answers cost a Redis call each. A device sends a few a minute.
REQUESTS_A_SECOND = 200
REQUEST_BURST = 2000
MAX_WAITING_REQUEST_BYTES = 4 * MIB

# Live envelopes can cross Redis's pub/sub, which by default cuts a subscriber off at 32 MiB of backlog.
LIVE_BYTES_A_SECOND = 64 * MIB
LIVE_BURST_BYTES = 16 * MIB

# After its last frame, a device has this long to close before the socket is dropped.
CLOSE_S = 2.0

# Before a connection is authenticated

# Time to upload the longest roster on a poor link.
HANDSHAKE_S = 15.0

# A whole replica's devices may come back at once.
MAX_STRANGERS = 10_000

# Handshakes that the broker works on at once. The rest wait in turn, so a rush cannot starve relaying.
# One address gets fewer than all, so that others need not wait behind its rush.
ADMISSIONS_AT_ONCE = 80
ADMISSIONS_AN_ADDRESS = 64

# Handshakes that come to nothing get a fair share an address, after this much.
ADDRESS_BURST_S = 0.5
HANDSHAKE_COST_S = 0.002
ROSTER_ENTRY_COST_S = 0.0003

# So do those of a device that comes back more often than this.
RETURNS_A_SECOND = 1
RETURN_BURST = 10
PACED_DEVICES = 1024

# When the room is full, a stranger that has dawdled this long gives way to a new one.
DAWDLING_S = 2.0

# Each stranger may send the first of these, which holds a usual handshake. More comes from a shared pool.
STRANGER_FREE_BYTES = 16 << 10
STRANGER_MAX_BYTES = 2 * MIB
STRANGER_POOL_BYTES = 128 * MIB

# An HTTP request, with the headers that proxies add. No route takes a body.
MAX_REQUEST_BYTES = 64 << 10

# HTTP requests from one address: far more than health checks and pages need. A long status counts as several.
# Past that each waits its turn, for a time well within a proxy's patience.
HTTP_REQUESTS_A_SECOND = 100
HTTP_REQUEST_BURST = 200
ANSWER_BYTES_A_REQUEST = 2048
LONGEST_PACE_S = 5.0
PACED_ADDRESSES = 4096

# The operator's status reads each account's roster and mailboxes, on the loop that relays.
ACCOUNTS_A_PAGE = 50
MAX_ACCOUNTS_A_PAGE = 500

# An inviter answers without asking anyone.
KNOCK_S = 10.0

# Long enough to send the code to someone who is away for some days.
SIGNUP_S = 7 * 86400

# Redis

# Redis announces neither a wipe nor a dead peer, so each replica asks. The questions write nothing.
PULSE_S = 1.0

# A Redis that takes longer than this is treated as gone.
REDIS_TIMEOUT_S = 5.0

# Between attempts to reach Redis again. A device that dials meanwhile waits a little for it.
REDIS_RETRY_S = 0.2
REDIS_PATIENCE_S = 2.0

# How often a replica renews its line on the operator's status, and how long a dead one's line is kept.
REPORT_S = 10.0
FORGET_REPLICA_S = 60.0

# For the private Redis: several full mailboxes, without pushing a laptop into swap.
REDIS_MEMORY_BYTES = 2048 * MIB

# With `appendfsync always` Redis exits when a write fails, so mail is refused before the disk is full.
DISK_RESERVE_BYTES = 64 * MIB

# Loading a full append-only file from a slow disk.
REDIS_START_S = 120.0

# Processes and jobs

# A child that dies is restarted after the first of these, doubling up to the second while it keeps dying.
RESTART_S = 0.1
MAX_RESTART_S = 5.0

# For each step of stopping: draining the devices, and ending each child.
STOP_S = 5.0

# The worker's imports would compete with the first connections.
WORKER_DELAY_S = 2.0

# Mail is kept for days and usage is shown by the day.
JOBS_EVERY_S = 3600.0
JOB_TIMEOUT_S = 1800
USAGE_DAYS = 30
