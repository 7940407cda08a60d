"""Masks well-known kinds of secret in whatever is read from a chat."""

import re

from broker.protocol.codes import CODE_PATTERN

MASK = "[secret masked]"

# Each starts with fixed text, which keeps the search linear and quick.
_SECRETS = re.compile(
    "|".join(
        (
            r"-----BEGIN [A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)",
            CODE_PATTERN,
            r"peerhail-(?:admin|console)-\w{20,}",
            r"sk-(?<![A-Za-z0-9]sk-)[\w-]{20,}",  # Anthropic, OpenAI and others
            r"[sr]k_(?:live|test)_\w{16,}",  # Stripe
            r"gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
            r"A[KS]IA[0-9A-Z]{16}\b",  # AWS
            r"AIza[\w-]{35}|ya29\.[\w-]{30,}",  # Google
            r"xox[abeprs]-[\w-]{10,}|xai-\w{30,}",
            r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,}|hf_[A-Za-z0-9]{30,}",
            r"eyJ(?<![\w-]eyJ)[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",  # JSON web tokens
            r"(?P<bearer>Bearer )[\w.~+/=-]{20,}",
            r"(?P<url>://[^\s:/@]{0,100}:)[^\s/@]{1,200}(?=@)",  # a password in a URL
            r"(?P<aws>aws_secret_access_key ?= ?)[\w/+]{40}",  # as in ~/.aws/credentials
            r"(?P<name>(?:API_KEY|ACCESS_KEY|SECRET_KEY|SECRET|TOKEN|PASSWORD)=[\"']?)[^\s\"'$<]{12,}",
        )
    )
)


def mask(text: str) -> str:
    return _SECRETS.sub(lambda found: (found[found.lastgroup] if found.lastgroup else "") + MASK, text)
