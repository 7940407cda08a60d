"""The one error that every surface shows: a stable code, and a message that names the cause."""

EXIT_FAILED, EXIT_USAGE, EXIT_REFUSED, EXIT_TIMED_OUT, EXIT_UNREACHABLE = range(1, 6)

# Why a reply is not the answer that was awaited. The first two are failures.
CUT_SHORT, NO_REPLY, EARLIER = "cut_short", "no_reply", "earlier"

# Every code that peerhail raises, by its exit code. docs/cli.md gives each one's cause.
_CODES = {
    EXIT_USAGE: "usage",
    EXIT_TIMED_OUT: "timeout",
    EXIT_UNREACHABLE: "agent_unreachable broker_unreachable device_offline",
    EXIT_REFUSED: """
        access_ceiling ambiguous archived depth_limit disabled expired hop_limit local_only name_taken
        not_approved not_found person_only rate_limited refused revoked self too_long unsupported""",
    EXIT_FAILED: """
        already_running bad_code bad_config bad_home bad_roster broker_failed cut_short failed git
        harness_failed in_account in_use internal invite_used no_account no_invite no_redis no_reply
        pairing_failed roster_conflict service_failed storage unconfirmed wrong_broker""",
}
EXIT_CODES = frozendict({code: status for status, codes in _CODES.items() for code in codes.split()})


class PeerhailError(Exception):
    def __init__(self, code: str, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(code, message, retry_after_s)
        self.code = code
        self.message = message
        self.retry_after_s = retry_after_s

    def __str__(self) -> str:
        return self.message

    @property
    def exit_code(self) -> int:
        """The broker or a newer device can give a code that is not in the table."""
        return EXIT_CODES.get(self.code, EXIT_FAILED)

    def as_json(self) -> dict[str, object]:
        retry = {} if self.retry_after_s is None else {"retry_after_s": self.retry_after_s}
        return {"code": self.code, "message": self.message, **retry}
