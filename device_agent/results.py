"""What `Client` returns, for type checkers. At run time each is a plain dict, as `--json` prints it.

Times are RFC 3339 strings. `make client` writes this file from the actions. Do not edit it.
"""

from typing import Literal, NotRequired, TypedDict


class Activity(TypedDict):
    at: str
    name: str
    actor: str
    chat: str | None
    target: str | None
    target_chat: str | None
    refusal: str | None
    detail: str | None


class Pairing(TypedDict):
    name: str
    fingerprint: str


class AdminToken(TypedDict):
    token: str | None
    url: str
    page: str


Grant = TypedDict("Grant", {"id": str, "from": str, "to": str, "left": int, "expires_at": str})


class Approval(TypedDict):
    id: str
    action: str
    chat: str
    chat_id: str | None
    target: str
    text: str
    details: str
    asked_at: str
    expires_at: str | None


Level = Literal["read-only", "workspace-write", "full"]


class Chat(TypedDict):
    id: str
    address: str
    title: str
    device: str
    harness: str
    project: str | None
    status: Literal["busy", "idle", "needs-input", "closed", "unknown"]
    branch: str | None
    checkout: str | None
    uncommitted_files: list[str]
    uncommitted_count: int | None
    access: Level | None
    skips_prompts: bool
    parent: str | None
    pinned: bool
    archived: bool
    private: bool
    orchestra: bool
    role: str | None
    can: list[str]
    open_with: str | None
    last_activity: str
    turns_ended: int


class Unreachable(TypedDict):
    device: str
    reason: str


class Listing(TypedDict):
    chats: list[Chat]
    more: int
    unreachable: list[Unreachable]


class Changes(TypedDict):
    harness: str
    changes: list[str]
    notes: NotRequired[list[str]]
    dry_run: NotRequired[bool]


Presence = Literal["online", "reconnecting", "offline"]
Reception = Literal["accept", "hold", "refuse"]


class Access(TypedDict):
    level: Level
    skips_prompts: bool


class Policy(TypedDict):
    messages: Reception
    cap: Access


class Device(TypedDict):
    id: str
    name: str
    presence: Presence
    last_seen: str | None
    self: bool
    stale: bool
    policy: Policy | None


class Check(TypedDict):
    subject: str
    ok: bool
    finding: str
    fix: str | None


class Friend(TypedDict):
    name: str
    account: str


class Harnesses(TypedDict):
    connected: list[str]
    found: list[str]


class Invitation(TypedDict):
    invite: str
    expires_at: str
    loopback_only: bool
    hosted: bool


class Named(TypedDict):
    id: str
    name: str


class Broker(TypedDict):
    url: str
    pid: NotRequired[int]


class Waiting(TypedDict):
    outgoing: int
    incoming: int


class Status(TypedDict):
    device: Named
    account: str | None
    removed: bool
    pid: int
    version: str
    link: Presence
    link_error: str | None
    broker: Broker | None
    waiting: Waiting
    approvals: int
    harnesses: list[str]
    config_error: str | None
    recovery_code: NotRequired[str]
    fingerprint: NotRequired[str]


State = Literal["queued", "relayed", "received", "held", "delivered", "refused", "expired", "unconfirmed"]


class Report(TypedDict):
    id: str
    to: str
    state: State
    reason: str | None
    code: str | None
    retry_after_s: float | None
    overdue: bool
    sent_at: str
    text: str
    reply: str | None
    timed_out: NotRequired[bool]


class Proposal(TypedDict):
    id: str
    chat: str
    chat_id: str
    brief: str
    folder: str | None
    harness: str | None
    proposed_at: str


class Role(TypedDict):
    instructions: str
    harness: str | None
    model: str | None
    effort: str | None
    access: Level
    skips_prompts: bool


class Orchestra(TypedDict):
    proposals: list[Proposal]
    roles: dict[str, Role]


class Ping(TypedDict):
    device: str
    round_trip_ms: float


class Turn(TypedDict):
    prompt: str
    reply: str | None


class Reading(TypedDict):
    chat: Chat
    turns: list[Turn]
    files: list[str]


class Revocation(TypedDict):
    revoked: Named
    announced: bool
    added: list[Named]


class DevicePolicy(TypedDict):
    device: str
    policy: Policy


class Stopped(TypedDict):
    chat: Chat
    stopped: bool


class Task(TypedDict):
    id: str
    direction: Literal["received", "sent"]
    friend: str
    text: str
    state: str
    at: str
    result: str | None
    reason: str | None


class WaitedChat(Chat):
    outcome: Literal["finished", "needs-input", "closed", "undelivered", "pending"]
    reply: str | None
    reason: str | None
    code: str | None


class Waited(TypedDict):
    chats: list[WaitedChat]
    timed_out: bool
    mail: bool


class Plan(TypedDict, total=False):
    title: str | None
    harness: str | None
    folder: str | None
    branch: str | None
    model: str | None
    effort: str | None
    access: Level | None
    skips_prompts: bool | None
    orchestra: bool


Message = TypedDict("Message", {"id": str, "text": str, "from": str})
