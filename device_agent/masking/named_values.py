"""Secrets that are known by the name that they are given, in any syntax."""

import string
from collections.abc import Iterator

from device_agent.masking import syntax, values
from device_agent.masking.literals import Bar, is_mixed, is_secret
from device_agent.masking.lookalikes import is_code, is_echo, is_name, is_variable
from device_agent.masking.names import CUES, bar_for
from device_agent.masking.window import REACH, SIZE, Span, Window, line_before, regex

_NAME_END = rf"(?:{CUES}) [\w.-]{{0,48}}+ (?=[\s<|:=\"'`\\(\[\]>*?&%,”])"
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"

# Of a name in two words, as prose has it.
_FIRST_WORD = r"(?i:api|access|secret|private|licen[sc]e|auth|encryption|unseal)[ ]$"

_QUOTE = r"""(?:\\{0,7}["'`]|&quot;|”)"""

# What leads from a name to its value. The first that fits is taken.
_LINK = rf"""
    # name: X, and value: Y as the next field; likewise in JSON, XML, HCL and on a command line.
      (?P<field>{_QUOTE}? [ ]?[,{{]? (?:\s|\\n){{1,40}}+
            (?:(?:type|sensitive|description)[ ]*[=:][^\n]{{1,100}}\s{{1,40}}+){{0,3}}
            (?:--(?:value|body)[ =] | {_QUOTE}?(?i:(?:parameter)?value|default){_QUOTE}?[ ]*[:=][ ]*)
        | {_QUOTE},{_QUOTE}(?i:value){_QUOTE}:[ ]? | ,(?:Parameter)?Value= )
    | (?P<element>(?:["']?(?:[ ]\w+="[^"<>]{{0,200}}")?>|</(?:key|name)>) (?:\s{{0,40}}<(?:string|value)>)?
        (?=\s*[^<\s]|<!\[CDATA\[))
    | (?P<below>:[ ]*\r?\n[ ]+(?=[\w+/=!@-]+[ ]*(?:\r?\n|\Z)))
    | (?P<block>["']?:[ ]+[|>][-+]?[ \t]*\r?\n[ ]+)
    | (?P<sign>{_QUOTE}?\]?[*]{{0,2}}
        (?: :[ ]?[&\w][\w.\[\]<>|?' ]{{0,40}}=[ ]*(?=b?["'`]) (?<![^ ]=)   # with a type
          | :[ ]?(?:str|string)=(?=["']) | [ ]\{{[ ]get;[ ](?:set|init);[ ]\}}[ ]=[ ] | [ ]\d:[ ]
          | [ ]FOR[ ]\S{{1,80}}[ ]=[ ] | %22%3A%22
          | [ ](?:string|\[\]byte)[ ]=[ ] | \[\d*\][ ]?=[ ]?
          | [ \t]*(?:=>|[:?]=|={{1,3}}|!==?|:(?:-(?=\w))?|%3[dD]|<-) (?:\*\*(?=\s))? [ \t]*
            (?:\(?\r?\n[ \t]+(?=["'][^\n]*["'][,;]?(?:\r?\n|\Z)(?<!:\n)))? )
        # Calls that only wrap a string.
        (?:(?:\[\]byte|String::from|Some|Secret(?:Str|Bytes)|Buffer\.from|PASSWORD)\((?=b?["'])
          # YAML's tags and anchors, and the first of a list.
          | !!(?:str|binary)[ ] | &\w+[ ](?=[^\s{{=+|-]) | \[(?=["'][\w-]{{20}}) )? )
    | (?P<fallback>(?:["']?[\])])?[ ](?:\|\||\?\?|or)[ ](?=["']))
    | (?P<argument>{_QUOTE},[ ]?(?:default=)?(?=b?{_QUOTE}) | \((?=["']))
    | (?P<cell>`?\**[ ]*\|[ ]+)
    | (?P<sentence>`?[ ](?:for[ ]\S{{1,40}}[ ])?(?:is|was|to|is[ ]now|is[ ]set[ ]to):?[ ](?:\*\*)?)
    | (?P<space>["']?[ \t]+(?:[07][ ])?)
"""
_SCHEME = r"""(?ix) ["'`]? (?:bearer|basic|token|bot|apikey|api-key|key|negotiate|ntlm|ssws|splunk|oauth|dpop)
    [ ](?=[^\s|=])"""
_ELEMENT_TEXT = r"\s*+ (?: <!\[CDATA\[(.{1,200}?)\]\]> | ((?:[ ]?[^<>\s]++)++) ) \s*+</"
_BLOCK_LINES = r"[^\n\r]+ (?:\r?\n[ ]+[\w+/=-]{16,}(?!\S))*"
_COOKIE = r"(?:;[ ]?)?([\w.-]{1,80})=\"?([^\s;\"'`\\]*)\"?"


def find(window: Window) -> Iterator[Span]:
    text = window.text
    done = 0
    for found in regex(_NAME_END).finditer(window.lower, 0, SIZE + 100):
        if found.start() >= SIZE:
            return
        cue, end = window.start + found.start(), window.start + found.end()
        if cue < done:
            continue
        lead = text[max(0, cue - 64) : cue]
        start = cue - len(lead) + len(lead.rstrip(_NAME_CHARACTERS))
        if text[start - 1 : start + 1] in ("\\n", "\\t"):
            start += 1
        name = text[start:end]
        if name.lower() in ("key", "token") and (found_before := regex(_FIRST_WORD).search(lead[-16:])):
            name = found_before[0] + name
        if (bar := bar_for(name)) and not name.endswith("."):
            for span in _secrets(text, name, end, bar):
                done = span[1]
                yield span


def _secrets(text: str, name: str, end: int, bar: Bar) -> Iterator[Span]:
    if not (link := regex(_LINK).match(text, end, end + 400)):
        return
    kind, at = link.lastgroup, link.end()
    if kind == "element":
        found = regex(_ELEMENT_TEXT).match(text, at, at + REACH)
        if found and not is_echo(inner := found[1] or found[2], name) and is_secret(inner[:200], bar):
            yield found.span(1 if found[1] else 2)
        return
    if kind == "block":
        found = regex(_BLOCK_LINES).match(text, at, at + REACH)
        if found and is_secret(found[0].partition("\n")[0].strip()[:200], bar):
            yield found.span()
        return
    if name.lower().endswith("cookie") and regex(r"""["']?[\w.-]+=[^=\s]""").match(text, at, at + 80):
        yield from _cookies(text, at)
        return
    if scheme := regex(_SCHEME).match(text, at, at + 16):
        value = values.read(text, scheme.end())
        # Where fields follow, each is judged by its own name.
        if value and _is_credential(value.text) and not regex(r"[a-z_]{1,24}=(?!=)").match(value.text):
            yield value.start, value.end(text)
        return
    if not (value := values.read(text, at)):
        return
    before = line_before(text, end - len(name), 80)
    if not value.quoted:
        value = _refitted(text, before, name, link[0], value)
    after = value.start + len(value.text)
    pair = syntax.Pair(before, name, link[0], value, text[after : after + 80], bar)
    needed = syntax.bar_after_sign(pair) if kind == "sign" else syntax.bar_without_sign(pair, kind)
    if name == "sig" and link[0] != "=":
        return  # only in a signed address does a signature let anyone in
    if needed and is_secret(value.text, needed) and not _is_hash_under_a_key(value.text, name, before):
        yield value.start, value.end(text)


def _refitted(text: str, before: str, name: str, link: str, value: values.Value) -> values.Value:
    """Some formats end a bare value elsewhere than most."""
    if (
        link == "="
        and before.endswith(("?", "&", "&amp;"))
        and (cut := regex(r"[&\#]").search(value.text, 1))
    ):
        return values.Value(value.start, value.text[: cut.start()], False)
    if name == "PWD" and before.endswith(";") and regex(r"\{[^{}]+\}").fullmatch(value.text):  # ODBC
        return values.Value(value.start + 1, value.text[1:-1], True)
    if link == ": " and name.lower().endswith(("password", "passphrase", "mnemonic")) and not before.strip():
        phrase = regex(r"[a-z]+(?:[ ][a-z]+){2,}(?=\r?\n|\Z)").match(text, value.start, value.start + 200)
        if phrase:
            return values.Value(value.start, phrase[0], False)
    return value


def _cookies(text: str, at: int) -> Iterator[Span]:
    at += text.startswith(("'", '"'), at)
    limit = at + REACH
    while found := regex(_COOKIE).match(text, at, limit):
        is_login = bar_for(found[1]) or regex(r"(?i:sess|auth|remember|login)").search(found[1])
        if is_secret(found[2][:200], Bar.MIXED if is_login else Bar.GENERATED):
            yield found.span(2)
        at = found.end()


def _is_credential(value: str) -> bool:
    """After Bearer or Basic, anything but a word or a variable."""
    if is_code(value) or is_variable(value) or (is_name(value) and len(value) < 20 and not is_mixed(value)):
        return False
    return len(value) >= 6 and is_secret(value, Bar.ANY)


def _is_hash_under_a_key(value: str, name: str, before: str) -> bool:
    """A name that says only "key" is mostly that of an index."""
    return (
        name in ("key", "Key")
        and not before.endswith(("?", "&"))
        and not regex(r"(?=.*[A-Z])(?=.*[a-z])[\w+/-]+=*").fullmatch(value)
    )
