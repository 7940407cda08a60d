"""Secrets that have no name, and are known by their place in a command, a statement or a file."""

from collections.abc import Iterator

from device_agent.masking import values
from device_agent.masking.literals import Bar, is_secret
from device_agent.masking.lookalikes import is_variable
from device_agent.masking.window import REACH, Span, Window, regex


def _command(program: str, option: str) -> str:
    """With other arguments between the two, which may go on over several lines."""
    gap = r"(?:[ ]++|(?<=\\)\n[ ]*+)"
    return rf"{program}(?:{gap}(?!{program}[ ])[^\s|;&]++){{0,24}}?{gap}{option}"


_USER = r"""["']?[^\s:"']{0,100}:"""
_PGPASS = r":(?:543\d|\*):[\w*-]{1,64}:[a-zA-Z_*][\w.@-]{0,64}:(?P<value>[^\s:*][^\s:]{0,200})(?!\S)"
_STRING = r"""(?:"[^"\n]{0,100}"|'[^'\n]{0,100}'|[\w.]{1,40})"""

# What the text has to hold, in lower case, and the pattern that leads up to the value or marks it.
_COMMANDS = {
    "mysql": _command(r"mysql(?:dump|admin|import|sh)?", r"-p(?=\S)"),
    "mariadb": _command(r"mariadb", r"-p(?=\S)"),
    "mongo": _command(r"mongo(?:sh|dump|restore|export|import)?", r"-p[ ]"),
    "sshpass": r"sshpass[ ]-p[ ]?",
    "mosquitto_": _command(r"mosquitto_[ps]ub", r"-P[ ]"),
    "-cli ": _command(r"(?:redis|valkey)-cli", r"-a[ ]"),
    "sqlcmd": _command(r"sqlcmd", r"-P[ ]?"),
    "ldap": _command(r"ldap(?:search|add|modify|delete|whoami)", r"-w[ ]"),
    "zip -": r"zip(?:[ ]-\w+){0,3}[ ]-P[ ]",
    "smbclient": _command(r"smbclient", r"-U[ ]?[^\s%]{1,60}%"),
    "htpasswd": r"htpasswd[ ]-(?:(?=\w*n)\w*b\w*|\w*b\w*[ ]\S+)[ ]\S+[ ]",
    "ssh-keygen": _command(r"ssh-keygen", r"-N[ ]"),
    "openssl": _command(r"openssl", r"-(?:k[ ]|pass(?:in|out|word)?[ ]pass:)"),
    "curl": _command(
        "curl",
        rf"""(?:-[uU][ ]?|--(?:proxy-)?user[ =])
        (?:{_USER}(?P<value>[^\s"'`\\]{{1,200}}) | ["']?(?P<user>[\w-]{{20,200}}):)""",
    ),
    "mysqladmin": _command(r"mysqladmin", r"password[ ]"),
    "lftp": _command(r"lftp", r"-u[ ][^\s,]{1,60},"),
    "http -a": rf"http[ ]-a[ ]{_USER}",
    "login": _command(r"(?:docker|podman|registry|az|oc|cf|skopeo|buildah)[ ]login", r"-p[ ]"),
}
# One quick search for the options above saves one for each command.
_OPTION = r"-(?<=[ ]-)(?:[pPauUwNk]|-user|-proxy-user|[a-zB]{0,3}b)"
_OTHERS = {
    "sqlplus": r"sqlplus[ ](?:-\w+[ ])?\w+/(?P<value>[^\s@]{1,100})",
    "rabbitmqctl": r"rabbitmqctl[ ](?:add_user|change_password)[ ]\S+[ ]",
    "securestring": r"ConvertTo-SecureString[ ](?:-String[ ])?(?=[\"'])",
    "net user": r"net[ ]user[ ][\w.-]{1,40}[ ](?=\S{1,100}[ ]/add)",
    "setuser": r"(?i:acl[ ]setuser)[ ][^\n>]{1,100}[ ]>",
    "jwt.": rf"jwt\.(?:sign|verify|encode|decode)\((?:{_STRING}|\{{[^\n}}]{{0,200}}\}}),[ ]?(?=[\"'])",
    " login ": r"(?:vault|cargo)[ ]login[ ](?=[\w.-]{20})",
    ".login(": rf"\.login\({_STRING},[ ]?(?=[\"'])",
    "echo ": r"""
          echo[ ]["']?\w{1,40}:(?P<value>[^\s"']{1,200})["']?[ ]?\|[ ]?(?:sudo[ ])?chpasswd
        | echo[ ](?:-n[ ])?(?=[^\s|]{1,200}+[ ]?\|[ ]?
            (?:sudo[ ]-S|[^\n|]{0,100}--(?:password-stdin|with-token)))""",
    "identified ": r"""(?i:identified[ ](?:with[ ]\w+[ ])?by[ ](?:password[ ])?)
        (?=['"](?!(?:key|id|name)\b) | \S{1,60};)""",
    "auth": rf"(?:auth[ ]?=[ ]?|(?:Basic|Digest)Auth|[bB]asicAuth|\.auth)\({_STRING},[ ]?(?=[\"'])",
    "credential": rf"(?:Network|Password)Credentials?\({_STRING},[ ]?(?=[\"'])",
    "getconnection(": rf"getConnection\({_STRING},[ ]?{_STRING},[ ]?(?=[\"'])",
    "oracle:": r"oracle:\w{1,8}:\w{1,40}/(?P<value>[^\s@]{1,100})@",
    "@tcp(": r"(?<=\w):(?P<value>[^\s:\"']{1,100})@tcp\(",  # Go's MySQL driver
    ":543": _PGPASS,
    ":*:": _PGPASS,
}

# Every entry of a Kubernetes secret is one, whatever its name.
_ENTRIES = r"(?m:^)([ ]{0,20})(?:data|stringData):\r?\n(?P<entries>(?:\1[ ]+[^\n]*(?:\n|\Z))+)"
_ENTRY = r"(?m:^)[ ]+[\w.-]+:[ ]+"


def find(window: Window) -> Iterator[Span]:
    text, lower = window.text, window.lower
    leads = _COMMANDS | _OTHERS if regex(_OPTION).search(text, window.start, window.limit) else _OTHERS
    for cue in [cue for cue in leads if cue in lower]:
        for found in window.matches(leads[cue]):
            if found.lastgroup:
                if is_secret(value := found[found.lastgroup], Bar.ANY) and value not in ("password", "pass"):
                    yield found.span(found.lastgroup)
            else:
                yield from _value_at(text, found.end())
    if "data:" in lower:
        yield from _kubernetes_entries(window)


def _value_at(text: str, at: int) -> Iterator[Span]:
    value = values.read(text, at)
    if not value or not is_secret(value.text, Bar.ANY):
        return
    if value.quoted or not (value.text.startswith("-") or value.text.isupper() or is_variable(value.text)):
        yield value.start, value.end(text)


def _kubernetes_entries(window: Window) -> Iterator[Span]:
    text = window.text
    for found in window.matches(_ENTRIES):
        before = text[max(0, found.start() - REACH // 4) : found.start()].rpartition("---")[2]
        # The nearest kind before it, or the next line: kubectl sorts the fields.
        if before.rpartition("kind: ")[2].startswith(("Secret\n", "Secret\r")) or regex(
            r"[ ]*kind:[ ]Secret\b"
        ).match(text, found.end(), found.end() + 40):
            for entry in regex(_ENTRY).finditer(text, *found.span("entries")):
                yield from _value_at(text, entry.end())
