"""Tells a literal secret from the placeholders, code and prose that stand in the same places."""

from binascii import a2b_base64
from enum import IntEnum

from device_agent.masking.window import regex

MASK = "[secret masked]"


class Bar(IntEnum):
    """What a value has to look like. The less its surroundings say, the more it has to say itself."""

    SENTENCE = 1  # this is the way in
    ANY = 2  # swordfish
    MIXED = 3  # hunter2
    GENERATED = 4  # anything that a person would not think of


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


SECRET_WORDS = _set("""
    password passwords passwd passphrase pass pwd pw secret secrets token tokens key keys apikey auth
    credential credentials creds cookie
""")

# Settings, types and what a sentence says of a secret.
_PLAIN_WORDS = _set("""
    true false yes none null nil undefined void nan off auto default inherit include omit same-origin always
    never enabled disabled required optional missing empty blank unset set hidden masked redacted filtered
    removed omitted encrypted hashed plain plaintext invalid valid incorrect correct wrong expired unknown
    changed unchanged updated reset rotated revoked generated provided configured present found failed failure
    error success accepted denied rejected prompt ask stdin env environment file vault keyring keychain tbd
    str string bytes bytearray int integer number float bool boolean char text varchar any object dict list
    tuple unknown value val input arg args data name type result self this new await async function lambda
    return yield raise else not and the bearer basic digest read write n/a done needed mandatory deprecated
    weak strong same above below whatever something random mismatch
""")
PROSE_WORDS = _set("""
    a an the is are was were be been to of for in on at by with from as or and not no if it its this that your
    you must should can cannot will may do does has have minimum maximum characters
    enter please see use used using when which least too
    de del la le los di der die das und
""")
_PLACEHOLDER_WORDS = _set("your yours here placeholder insert replace redacted todo fixme paste")

_PLACEHOLDER = r"""
    # templates
      \$[{(] | \{[{%] | <% | [\#%]\{ | %\(\w+\) | %[sr]\b | \\\( | \{[A-Za-z_][\w.\[\]()!:'"]*\} | \{\d?\}
    # variables
    | ^\\?\$(?:[A-Za-z_][\w:.>-]*|\d)(?:$|[/\[($]) | \$[A-Z][A-Z_]{2,}$ | ^%\w+%$ | ^@\w+@$ | ^__\w+__$
    # gaps to fill in
    | ^<.*>$ | <[A-Za-z][A-Za-z_ -]+> | ^\[.*\]$ | ^\{.*\}$ | ^\(.*\)$
    # left out already
    | ^.{0,15}(?:\.\.\.|…) | \*\*\* | •• | (?<![A-Za-z0-9])(?:xxx+|XXX+)(?![A-Za-z0-9]) | ^[\W_]+$ | ^-----
    # kept elsewhere
    | ^[a-z][a-z0-9+]*:// | ^(?:arn|env|file|vault|ssm|secretsmanager|ref\+\w+): | ^ENC[\[(]
    # colours, regular expressions and alphabets
    | ^\#[0-9a-fA-F]{3,6}$ | ^\^.*\$$ | \\[dws][+*{] | \(\?[:P<=!] | \[\^ | \[.*(?:a-z|A-F) | \.[*+]\)
    | WXYZabcd.*wxyz
"""
_PATH = r"""
      (?:~|\.{1,2}|/Users)/.* | [A-Za-z]:[\\/].* | /[a-z._-]+(?:/[\w.@ -]*)* | [a-z_.-]+(?:/[a-z0-9_.*-]+)+
    | [\w./-]+\.(?:pem|key|crt|p12|pfx|jks|json|txt|ya?ml|env|py|[jt]sx?|html|md|conf|toml|gpg)
    | [a-z]+\#[a-z]+-[a-z]+
"""
# Algorithms, versions and amounts, which mix letters and digits as a password does.
_TECHNICAL = r"""(?ix)
      (?:sha|md|utf|base|u?int|float|aes|[hre]s|oauth|ed|pbkdf|argon|ipv|ntlmv|latin|bytes)[-_]?\d{1,5}[a-z]?
      (?:-[a-z]+)?
    | x509 | (?:scram|aws4-hmac)-sha-?\d+ | v?\d+(?:\.\d{1,3})+(?:[-+].*)? | [~^<>=]+\d[\d.]*
    | \d+(?:ms|[smhd]|px) | \d\*[a-z]+ | \d+-(?:bit|byte|char|digit)\w* | \d+:\d+ | workspace:.*
"""
_SCRAMBLED = r"""
    (?!.*&[a-z_]{3,}=) (?=.*[!@\#^*]) (?=.*\d|(?:.*?[a-z][A-Z]){2}) [\w!@\#$%^&*()+=~-]{12,200}
"""
_PIECES = r"[A-Z]?[a-z]+ | [A-Z]+(?![a-z]) | \d+"


def words_of(name: str) -> list[str]:
    return [word.lower() for word in regex(_PIECES).findall(name)]


def is_secret(value: str, bar: Bar) -> bool:
    if len(value) < 3 or MASK in value or value.lower().removesuffix("?") in _PLAIN_WORDS:
        return False
    if is_scrambled(value):
        return True
    if " " in value:
        if bar > Bar.ANY or (bar is Bar.ANY and not _is_passphrase(value)):
            return False
    elif bar > Bar.ANY and not (is_generated(value) or (bar is Bar.MIXED and is_mixed(value))):
        return False
    return not _is_placeholder(value)


def is_generated(value: str) -> bool:
    """Whether it looks like a key that a program made."""
    if len(value) < 16 or not regex(r"[\w+/=.~%:|$@!-]+").fullmatch(value):
        return False
    if regex("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch(value):
        return True
    runs = regex("[A-Za-z0-9]{8,}").findall(value)
    if any(len(run) >= 16 and (_has_stray_digits(run) or _is_unspeakable(run)) for run in runs):
        return True
    return is_jumbled(value) and not _is_words(value) and bool(runs or "." not in value)


def is_scrambled(value: str) -> bool:
    """Whether it is a generated password with symbols, some of which may look like code or a template."""
    return bool(regex(_SCRAMBLED).fullmatch(value)) and is_jumbled(value)


def is_jumbled(value: str) -> bool:
    """Words are longer than the runs of one letter case or of digits that chance makes."""
    pieces = regex(_PIECES).findall(value)
    return len(pieces) >= 6 and sum(map(len, pieces)) < 3 * len(pieces)


def is_mixed(value: str) -> bool:
    """Whether it is more than a word."""
    if len(value) < 6:
        return False
    return bool(
        regex(r"[A-Za-z].*\d | \d.*[A-Za-z] | ^\d+$ | [A-Za-z]{3}[!@$\#]").search(value)
    ) or _is_login(value)


def _is_login(value: str) -> bool:
    """Whether it is user:password in base64."""
    try:
        return bool(regex("[!-~]+:[!-~]+").fullmatch(a2b_base64(value, strict_mode=True).decode()))
    except ValueError:
        return False


def _has_stray_digits(run: str) -> bool:
    return sum(map(str.isdigit, run)) >= 4 or len(regex(r"\d[a-z]").findall(run)) >= 2


def _is_unspeakable(run: str) -> bool:
    return any(
        len(regex("[aeiouy]").findall(word)) * 4 < len(word) or regex(r"[^aeiouy]{5}|(.)\1\1").search(word)
        for word in words_of(run)
        if len(word) >= 14
    )


def _is_words(value: str) -> bool:
    """Such as fix-a-bug-in-v2, whose words are short, but set apart."""
    parts = regex("[-_./:]+").split(value)
    words = [part for part in parts if regex(r"[A-Z]?[a-z]+\d{0,3}|[A-Z]+\d{0,3}|\d+|").fullmatch(part)]
    return len(parts) > 2 and len(words) >= len(parts) - (value.islower() and len(max(parts, key=len)) < 12)


def _is_placeholder(value: str) -> bool:
    if regex(_PLACEHOLDER).search(value) or regex(_PATH).fullmatch(value):
        return True
    if regex(_TECHNICAL).fullmatch(value):
        return True
    if is_generated(value):
        return False
    return bool(
        regex("[A-Z][A-Z0-9]*(?:_[A-Z]+)+").fullmatch(value)  # the name of a variable
        or not _PLACEHOLDER_WORDS.isdisjoint(words_of(value))
        or value.startswith("your")
    )


def _is_passphrase(value: str) -> bool:
    """A few words that do not make a sentence or a label."""
    if not regex(r"[\w!@\#$&*'-]+(?:[ ][\w!@\#$&*'-]+){1,23}").fullmatch(value):
        return False
    words = value.lower().split()
    prose = sum(word in PROSE_WORDS for word in words)
    if prose or not SECRET_WORDS.isdisjoint(words[-1:]) or "password" in words:
        return prose < 2 and any(map(is_mixed, words))
    if any(map(is_mixed, words)):
        return True
    return sum(word in _PLAIN_WORDS for word in words) * 2 < len(words) and (
        len(words) > 2 or value.islower()
    )
