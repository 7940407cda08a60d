"""Which names are those of a secret, and how sure each makes it."""

from functools import lru_cache

from device_agent.masking.literals import Bar, words_of
from device_agent.masking.window import regex

# Every name below holds one of these, in lower case.
CUES = r"""
      pa(?:ss|t(?![a-z])) | pw | psk | pin(?![a-z]) | pepper | se(?:cret|ss|ed) | salt
    | si(?:g(?:nature)?|d)(?![a-z]) | token | key | auth(?!or(?!i[sz]ation)) | cred | cookie | bearer
    | mnemonic | jwt | webhook
"""

# These tables are matched against the end of a name whose words are in lower case, with spaces between.
_NOT_SECRET = r"""
      \b(?:public|pub|publishable|cache|foreign|sort|partition|idempotency|dedup|object|row|routing|host|site
        |gpg|socket|lookup|group)[ ]?key$
    | \b(?:page|next|continuation|sync|cancel|cancellation|[be]os|pad|unk|sep|cls|start|end|prev)[ ]token$
    | \b(?:first|second|third|last|next|final|one|two|single|multi|render|compiler|tests?|proxy|cgi)[ ]pass$
"""
# Mostly a switch, a message or a reference.
_SELDOM_SECRET = r"""
    \b(?:has|is|use|show|hide|ask|no|needs?|requires?|allow|enable|with|max|min|num|existing|pull|forgot
      |invalid|incorrect|missing|wrong|bad|err|error|label|on|skip)[ ](?!pass$)(?:api[ ])?[a-z]+$
"""
_BARS = (
    (
        Bar.ANY,
        r"""
        (?: pass[ ]?(?:word|wd|phrase|code|wort) | secret | \bpsk | \bmnemonic | \bseed[ ]phrase
          | \b(?:db|user|admin|root|ssh|smtp|key|require|src|dest|bind)?(?:store)?(?:pass|pwd?) | \bmasterauth
          | (?:api|access|secret|private|encryption|signing|master|shared|account|licen[sc]e)[ ]?key
          | (?:api|access|auth|refresh|bearer|bot|private|session|security)[ ]?token )$
        """,
    ),
    (
        Bar.MIXED,
        r"""
        (?: token | auth | authorization | \bbearer | credentials? | \bcreds | \bjwt | [ ]pin | \bpepper
          | (?:auth|app|client|subscription)[ ]?key | passwords | secrets | api[ ]keys )$
        """,
    ),
    (
        Bar.GENERATED,
        r"""
        (?: key | \bsalt | cookie | \bpat | \bsig | (?:amz|goog|oauth)[ ]signature | \bsid
          | (?:php|j)sess(?:ion)?id | \bsessionid | \bwebhook | [ ]tokens | \bauth[ ](?:code|ident)
          | \b(?:string|telegram|user)[ ]session )$
        """,
    ),
)
# Words after the one that matters, which leave it a secret: SECRET_KEY_BASE, client-key-data, password2.
_SUFFIXES = r"""
    (?:[ ](?:\d+|value|data|base|b|hex|str|string|bytes|raw|plain|text|hash|prod|production|dev|staging|test
        |live|old|new|confirm|confirmation|default))+$
"""
# After any other word it may still be one (API_KEY_OPENAI), unless that word tells something about it.
_INSIDE = r"\b(?:password|passwd|secret|token|api[ ]?key)[ ]"
_ABOUT = r"""
    \b(?:ids?|names?|file|path|dir|ur[il]|type|ref|arn|version|sha|digest|checksum|fingerprint|prefix|header
        |field|endpoint|pattern|re|regex|chars|alphabet|address|uuid|commit|\d+)$
"""


@lru_cache(maxsize=4096)
def bar_for(name: str) -> Bar | None:
    """None if it is not the name of a secret."""
    words = " ".join(words_of(name))
    stem = regex(_SUFFIXES).sub("", words)
    if regex(_NOT_SECRET).search(stem):
        return None
    for bar, ending in _BARS:
        if regex(ending).search(stem):
            return Bar.GENERATED if regex(_SELDOM_SECRET).search(stem) else bar
    if regex(_INSIDE).search(words) and not regex(_ABOUT).search(words):
        return Bar.GENERATED
    return None
