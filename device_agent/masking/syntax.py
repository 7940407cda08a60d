"""How much the syntax around a name says for its value.

A plain word is a password in a configuration file, and a variable in a program. Each answer here is the bar
that the value has to pass, or None if it is no secret.
"""

from typing import NamedTuple

from device_agent.masking.literals import PROSE_WORDS, Bar, words_of
from device_agent.masking.lookalikes import closes_string, is_code, is_echo, is_name, is_variable
from device_agent.masking.values import Value
from device_agent.masking.window import regex

# What stands before a name.
_LINE_START = r"""(?:^|\\n|["'`]) [\s>+*\#-]* (?:\d+[\t→:]\s*)? (?:\S+:\d+:\s*)? $"""
_FIELD_OR_ARGUMENT = r"""(?:[?&;=] | :\d+, | [ ]-(?:[Fdep]|-[a-z-]+)[ ]["']? | [ ]\w+/[\w/-]+[ ])$"""
_COMMAND = r"[ ]-{1,2}[a-z] | ^[ ]+$ | ^\s*(?:\$[ ])?[a-z./][\w./-]*(?:[ ]\w+){0,2}[ ]$"
_SETTER = r"""
      \b(?:ENV|ARG|SetEnv|setenv|setx|set(?:[ ]-\w+)*|SET|enable|define|proxy_set_header|fastcgi_param)
      [ ]+["']?(?:\S*:)?$
    | (?:\bmachine[ ].*|^\s*(?:default[ ])?login[ ]+\S+\s+)$    # .netrc
"""
_SETTING_CALL = r"""(?i:define|put|set\w*|getenv|environ\.get|fetch|config|env)\([ ]?["']$"""
_SQL = r"(?i:\b(?:create|alter)[ ](?:user|role))"

_TYPE_OR_CONSTANT = r"""
      [A-Z]+ | [a-z]+[A-Z][A-Za-z]*
    | [A-Z][A-Za-z]*(?:Str|String|Bytes|Field|Input|Ref|Hash|Source|Provider|Config|Options|Callback|Info|Data
                      |Array|Like|Buffer|Object|Value)
"""
_LINE_END = r"""[ \t]*(?:\r?\n|\Z|\\[nr]|[ ]\#) | ["'`]"""


class Pair(NamedTuple):
    """A name and its value, with the text on either side."""

    before: str
    name: str
    link: str
    value: Value
    after: str
    # What the name alone asks for.
    bar: Bar

    @property
    def doubtful(self) -> Bar:
        return max(self.bar, Bar.MIXED)

    def follows(self, pattern: str) -> bool:
        return bool(regex(pattern).search(self.before))

    def precedes(self, pattern: str) -> bool:
        return bool(regex(pattern).match(self.after))


def bar_after_sign(pair: Pair) -> Bar | None:
    """For a value after an equals sign or a colon."""
    name, sign, value = pair.name, pair.link, pair.value.text
    if name == "PASS" and ":" in sign:
        return None  # the verdict of a test
    in_shell = name.isupper() and sign in ("=", ":-") and not pair.follows(r"\w\($")
    bar = Bar.ANY if in_shell and pair.bar is Bar.MIXED and name.endswith(("TOKEN", "_AUTH")) else pair.bar
    if pair.value.quoted:
        if in_shell and bar is Bar.ANY and not closes_string(value):
            return Bar.SENTENCE
        return None if closes_string(value) or is_echo(value, name) else bar
    if is_code(value) or (sign == ":" and pair.before.endswith((":", "/", "["))):
        return None
    if in_shell or (name.isupper() and sign == ": " and pair.precedes(_LINE_END)):
        # Somebody does use the word "password" as one, but nobody uses "token" as a token.
        is_own_name = words_of(value) == words_of(name) and name.endswith(("KEY", "TOKEN"))
        return None if is_own_name or ("." in value and is_variable(value)) else bar
    if is_variable(value) or is_echo(value, name):
        return None
    if sign == "=" and (name.startswith("-") or pair.follows(_FIELD_OR_ARGUMENT) or pair.precedes(r"&\w+=")):
        return bar
    return _bar_where_code_may_be(pair)


def _bar_where_code_may_be(pair: Pair) -> Bar | None:
    sign, value = pair.link, pair.value.text
    is_attribute = regex(r"[A-Za-z_$]\w*(?:\??\.[A-Za-z_$]\w*)+|_\w+").fullmatch(value)
    if is_attribute or ("=" in sign and regex(r"[a-z]+(?:_[a-z]+)+\d?").fullmatch(value)):
        return Bar.GENERATED
    if pair.bar is Bar.MIXED and sign.startswith(" ") and regex(r"[A-Za-z]+\d\d?").fullmatch(value):
        return None  # a numbered variable
    stands_alone = pair.precedes(_LINE_END) or (sign == "=" and pair.after.startswith(" "))
    if stands_alone and _may_be_config(pair) and not regex(_TYPE_OR_CONSTANT).fullmatch(value):
        return pair.bar
    return pair.doubtful


def _may_be_config(pair: Pair) -> bool:
    sign = pair.link
    if pair.name.startswith(("self.", "this.", "cls.")):
        return False
    if sign == "=" and pair.follows(r"\w=[^\s,(]+[ ]$"):
        return True
    if sign != "=" and sign.strip() == "=":
        return pair.follows(r"(?:^(?:>[ ]|\t)?|\\n)$")  # what spaces indent is code
    if sign == ": " and pair.name == "Password" and pair.follows(r"(?i:user(?:name)?|login):[ ]\S+[ ]$"):
        return True
    return sign not in (":", "==") and pair.follows(_LINE_START)


def bar_without_sign(pair: Pair, kind: str | None) -> Bar | None:
    """For the other kinds of link in `named_values`."""
    value = pair.value.text
    if is_echo(value, pair.name) or closes_string(value) or regex("[a-z_]{1,24}=[^=]").match(value):
        return None
    if not pair.value.quoted and (is_code(value) or is_variable(value)):
        return None
    if kind in ("field", "fallback"):
        return pair.bar
    if kind == "below":
        return None if pair.before.strip() else pair.doubtful
    if kind == "argument":
        return _bar_for_argument(pair)
    if pair.name == "pass" and pair.follows(r"\S[ ]$"):
        return None  # the verb
    return _bar_after_space(pair) if kind == "space" else pair.doubtful


def _bar_for_argument(pair: Pair) -> Bar:
    if pair.follows(_SETTING_CALL) or regex(r"(?:^|\.)(?:set|with)[A-Z_]|\.password$|^--").search(pair.name):
        return pair.doubtful if pair.value.text.startswith("-") else pair.bar
    # In a list, the next string is as likely another name.
    return Bar.GENERATED if is_name(pair.value.text) or pair.bar is not Bar.ANY else pair.doubtful


def _bar_after_space(pair: Pair) -> Bar | None:
    name, value, quoted = pair.name, pair.value.text, pair.value.quoted
    if name.startswith("-"):
        # In help and in prose, a word follows an option as well.
        in_prose = not PROSE_WORDS.isdisjoint([value, *pair.before.lower().split()[-2:]])
        is_sure = quoted or (pair.follows(_COMMAND) and not in_prose and not value.isupper())
        return pair.bar if is_sure else pair.doubtful
    if pair.follows(_SETTER):
        return pair.bar if quoted or not value.isupper() else pair.doubtful
    if name.lower() == "bearer":
        return Bar.ANY if len(value) >= 20 else Bar.GENERATED
    if not pair.before.strip(" \t:") and pair.precedes(r"""["']?;?[ \t]*(?:\r?\n|\Z)"""):
        is_sure = quoted or name in ("requirepass", "masterauth", "rootpw", "bindpw")
        return pair.bar if is_sure else pair.doubtful
    if quoted and (name == "PASSWORD" or pair.follows(_SQL)):
        return pair.bar
    if pair.bar is Bar.ANY:
        return pair.doubtful if quoted or name.lower().endswith(("password", ".psk")) else Bar.GENERATED
    return Bar.GENERATED if name.lower().endswith("token") else None
