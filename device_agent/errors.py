"""The one error that every surface shows: a stable code, and a message that names the cause."""

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_REFUSED = 3
EXIT_TIMED_OUT = 4
EXIT_UNREACHABLE = 5

# Why a reply is not the answer that was awaited. The first two are failures.
CUT_SHORT, NO_REPLY, EARLIER = "cut_short", "no_reply", "earlier"

# Codes that are not listed here exit with EXIT_FAILED.
_EXIT_CODES = {
    "usage": EXIT_USAGE,
    "timeout": EXIT_TIMED_OUT,
    **dict.fromkeys(("agent_unreachable", "broker_unreachable", "device_offline"), EXIT_UNREACHABLE),
    **dict.fromkeys(
        (
            "access_ceiling",
            "ambiguous",
            "archived",
            "depth_limit",
            "disabled",
            "expired",
            "hop_limit",
            "local_only",
            "name_taken",
            "not_approved",
            "not_found",
            "person_only",
            "rate_limited",
            "refused",
            "revoked",
            "self",
            "too_long",
            "unsupported",
        ),
        EXIT_REFUSED,
    ),
}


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
        return _EXIT_CODES.get(self.code, EXIT_FAILED)

    def as_json(self) -> dict[str, object]:
        retry = {} if self.retry_after_s is None else {"retry_after_s": self.retry_after_s}
        return {"code": self.code, "message": self.message, **retry}
