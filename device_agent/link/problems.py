"""The broker's codes in our own words. It is not trusted to choose any."""

from broker.protocol.entries import Entry
from broker.protocol.frames import Problem
from device_agent.errors import PeerhailError

_WORDS = {
    Problem.VERSION: (
        "The broker runs a version of peerhail that this one cannot talk to. Upgrade the older one."
    ),
    Problem.ORIGIN: (
        "The broker does not know itself by this URL. Start it with that URL as its --public-url."
    ),
    Problem.SIGNATURE: "The broker did not accept this device's signature.",
    Problem.MALFORMED: "The broker could not read what this device sent.",
    Problem.SIGNUP_NEEDED: "The broker does not know this account. Get a sign-up code from its operator, "
    "and give it to `peerhail move` or `peerhail recover`.",
    Problem.SIGNUP_INVALID: (
        "That sign-up code is used or expired. Get another with `peerhail-broker signup`."
    ),
    Problem.NOT_A_MEMBER: "The broker says that this device is not a member of the account.",
    Problem.ROSTER_CONFLICT: "The broker holds a roster that conflicts with this device's.",
    Problem.REPLACED: "Another agent connected with this device's keys. Was its home folder copied?",
    Problem.NO_INVITE: "That invite is used or expired. Ask for a new one.",
    Problem.OFFLINE: "The other device is not online.",
    Problem.FORBIDDEN: "The broker does not let this device write to that one.",
    Problem.MAILBOX_FULL: "The other device's mailbox is full. The message is kept here until there is room.",
    Problem.STORE_FULL: (
        "The broker's Redis is out of memory or disk. Messages are kept here until it has room."
    ),
    Problem.UNAVAILABLE: "The broker cannot reach its Redis.",
    Problem.RECONNECT: "The broker asked this device to connect again.",
    Problem.TOO_FAST: "The broker says that this device sends too fast.",
    Problem.TOO_SLOW: "The broker stopped hearing from this device.",
    Problem.TOO_MANY: "The broker is at one of its limits. Try again in a few minutes.",
}


class BrokerRefusal(PeerhailError):
    def __init__(self, problem: Problem, entries: list[Entry] | None = None) -> None:
        super().__init__(problem.value, _WORDS[problem])
        self.problem = problem
        self.entries = entries
