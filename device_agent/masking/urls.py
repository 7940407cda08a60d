"""Passwords and tokens before the @ of a URL."""

from collections.abc import Iterator

from device_agent.masking.literals import Bar, is_secret
from device_agent.masking.window import Span, Window, line_before, regex

_LOGIN = r"""
    :(?://|\\/\\/)
    (?: (?P<user>[^\s:/"'`<>\[]{0,100}+) : (?P<rest>(?:[^\s"`<:]|:(?!//)|<(?!/)){1,2000}+)
      | (?P<token>[\w-]{16,200}+)(?=@) )
"""
# A password can hold an @ and so can a path. So it ends before the first sure host, or else at the last @.
_BEFORE_HOST = (
    r"([^?]+?)@(?:[\w-]++(?:\.[\w-]++)+|localhost|[\w-]++:\d++)(?![^/?,']*@)",
    r"(.+?)@[\w.:-]++(?:/[\w.-]*+)?\?\w+=",
    r"(.+)@",
)
_PORT = r"(?:\d{1,5}|port|PORT)[/?\#,')\]]"


def find(window: Window) -> Iterator[Span]:
    if "://" not in window.lower and ":\\/" not in window.lower:
        return
    for found in window.matches(_LOGIN):
        user, rest = found["user"], found["rest"]
        if found["token"]:
            if is_secret(found["token"], Bar.GENERATED):
                yield found.span("token")
            continue
        if "@" not in rest or (regex(_PORT).match(rest) and _is_host(window.text, found.start(), user, rest)):
            continue
        if not (password := _password(rest)):
            continue
        if password in ("x-oauth-basic", "x"):  # the token is in the place of the user
            if is_secret(user, Bar.GENERATED):
                yield found.span("user")
        elif is_secret(password.replace("/", "-"), Bar.ANY) and not _is_example(user, password):
            yield found.start("rest"), found.start("rest") + len(password)


def _password(rest: str) -> str | None:
    if rest.count("@") > 8:  # the patterns look on from each
        return rest.rpartition("@")[0]
    return next((found[1] for pattern in _BEFORE_HOST if (found := regex(pattern).match(rest))), None)


def _is_host(text: str, at: int, name: str, rest: str) -> bool:
    """Whether name:123/a@b is a host, a port and a path, and not a user and a password."""
    web = line_before(text, at, 5).endswith(("http", "https", "ws", "wss"))
    return web or "." in name or name == "localhost" or "=" in rest.partition("@")[0]


def _is_example(user: str, password: str) -> bool:
    return bool(
        regex(r"(?i:(?:user(?:name)?)?:(?:pass(?:word|wd)?|pwd?)\]?)|.*:(?:PASSWORD|TOKEN)").fullmatch(
            f"{user}:{password}"
        )
    )
