"""Code that stands where a secret could: variables, expressions and names."""

from device_agent.masking.literals import SECRET_WORDS, is_generated, is_jumbled, is_scrambled, words_of
from device_agent.masking.window import regex

# What opens at its left makes a bare value code, unless it is plainly a password with brackets in it.
_EXPRESSION = r"""
    [\w$.:?@*&!>-]*[(\[{<] | [-+~=>|/^?)\]}](?![\w+/-]{15}) | !(?:[01]\b|[a-z.!]+$)
    | [\w.]+[=?|]{1,2}[\w.]{1,12}$
"""
_MINIFIED = (
    r"[A-Za-z]\.[A-Za-z_]{2,}[(=\[?] | [)}\]][,;)] | [!=]== | ^(?:[a-zA-Z]{1,2}|null|true|false)[,;)}]"
)


def is_variable(value: str) -> bool:
    """Whether a value that is not in quotes reads as the name of something that holds the secret."""
    if not regex(r"[*&@:!]{0,2}[A-Za-z_$][\w$]*(?:(?:\??\.|::|->)\#?[A-Za-z_$][\w$]*)*!?").fullmatch(value):
        return False
    if regex(r"(?:self|this|os|process|args|opts|options|config|settings|var|local|data|env)\.").match(value):
        return True
    words = words_of(value)
    if len(words) < 2 or words[0] in ("super", "top", "very") or (len(words[-1]) < 3 and is_generated(value)):
        return False
    return words[-1] in ("type", "types") or (
        words[-1] in SECRET_WORDS and not regex(r"\d[a-z]").search(value)
    )


def is_name(value: str) -> bool:
    return bool(
        regex(
            r"-{0,2}(?:[A-Z]?[a-z]{2,}|[A-Z]{2,})(?:[-_.:]?(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+))*+\d?"
        ).fullmatch(value)
    )


def is_code(value: str) -> bool:
    if is_scrambled(value):
        return False
    if regex(_MINIFIED).search(value):
        return True
    if not regex(_EXPRESSION).match(value):
        return False
    return not (is_jumbled(value) and regex(r"(?![\w$]*(?:[a-z]{4}|[._]))(?=.*\d).*[!@\#%^*]").match(value))


def closes_string(value: str) -> bool:
    """Whether it is the code between two strings, as in "password=" + password + "&user="."""
    return bool(regex(r"\s | [+.][\w$.()\[\]]+[+.]$ | [,;)\]}]+(?:[ .,;(]|\w*\W*$)").match(value))


def is_echo(value: str, name: str) -> bool:
    """Whether the value only says the name again, as constants, labels and arguments do."""
    if not regex(r"[A-Za-z_.: -]{1,60}").fullmatch(value) or not (words := words_of(value)):
        return False
    own = words_of(name)
    if {*words} <= {"x", *own} or "".join(words) == "".join(own):
        return True
    return len(words) > 1 and words[-1] == own[-1] and words[-1] in ("key", "token") and "-" not in value
