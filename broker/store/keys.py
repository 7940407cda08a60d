"""The name of every key and channel. The part in braces picks the Cluster slot."""

# Raised when a release stores something in a way that earlier ones would misread.
LAYOUT_VERSION = 1

LAYOUT = "peerhail:{broker}:layout"
ACCOUNTS = "peerhail:{broker}:accounts"
REPLICAS = "peerhail:{broker}:replicas"
JOBS_LOCK = "peerhail:{broker}:jobs-lock"
JOBS_DONE = "peerhail:{broker}:jobs-done"


def epoch(tag: int) -> str:
    return f"peerhail:{{{tag}}}:epoch"


def signup(digest: bytes) -> str:
    return f"peerhail:signup:{digest.hex()}"


def rendezvous(digest: bytes) -> str:
    return f"peerhail:rendezvous:{digest.hex()}"


def replica_channel(replica: str) -> str:
    return f"peerhail:{{broker}}:to:{replica}"


class AccountKeys:
    """One account's keys share a slot, so a script can change them together."""

    __slots__ = ("_prefix",)

    def __init__(self, account: str) -> None:
        self._prefix = f"peerhail:{{{account}}}:"

    @property
    def account(self) -> str:
        return self._prefix + "account"

    @property
    def members(self) -> str:
        return self._prefix + "members"

    @property
    def presence(self) -> str:
        return self._prefix + "presence"

    @property
    def friends(self) -> str:
        return self._prefix + "friends"

    @property
    def former_friends(self) -> str:
        return self._prefix + "former-friends"

    @property
    def tokens(self) -> str:
        return self._prefix + "tokens"

    @property
    def usage(self) -> str:
        return self._prefix + "usage"

    @property
    def held(self) -> str:
        return self._prefix + "held"

    @property
    def channel(self) -> str:
        return self._prefix + "events"

    def mailbox(self, device: str) -> str:
        return f"{self._prefix}mailbox:{device}"

    def quotas(self, device: str) -> str:
        return f"{self._prefix}quotas:{device}"

    def invites(self, device: str) -> str:
        return f"{self._prefix}invites:{device}"

    def device_channel(self, device: str) -> str:
        return f"{self._prefix}to:{device}"
