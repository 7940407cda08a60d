"""Secrets that are known by their own form, wherever they stand."""

from collections.abc import Iterator

from device_agent.masking.literals import is_generated
from device_agent.masking.window import Span, Window, regex, run_end
lazy from broker.protocol.codes import CODE_PATTERN  # the protocol brings its cryptography along

# Each begins with fixed text, which keeps the search quick. Where a group is marked, only it is the secret.
_FORMATS = r"""
      peerhail-(?:admin|console)-\w{20,}
    | gh[pousr]_\w{30,} | github_pat_\w{30,}
    | gl(?:pat|dt|rt|ptt|cbt|ft|oas|soat|agent|imt)-[\w-]{20,}(?:\.\w\w\.\w{9,})?    # GitLab
    | A[KS]IA[0-9A-Z]{16}\b | ABSK[A-Za-z0-9+/]{60,}=*                              # AWS
    | AIza[\w-]{35,} | ya29\.(?:\w\.)?[\w-]{30,} | GOCSPX-[\w-]{20,} | 1//0[\w-]{40,}  # Google
    | xox[abceprs]-[\w-]{10,} | xapp-\d-[\w-]{20,}                                  # Slack
    | sk_(?:live|test)_\w{16,} | rk_(?:live|test)_\w{16,} | whsec_[A-Za-z0-9+/]{24,}=*  # Stripe
    | npm_[A-Za-z0-9]{36,} | pypi-Ag[EI][\w-]{40,} | rubygems_[0-9a-f]{48} | oy2[a-z0-9]{43}\b
    | hf_[A-Za-z0-9]{30,} | xai-\w{30,} | gsk_[A-Za-z0-9]{40,} | pplx-[A-Za-z0-9]{40,}
    | eyJ(?<![\w-]eyJ)[\w-]{8,}+\.(?:eyJ[\w-]{8,}+\.[\w-]{8,} | [\w-]*+(?:\.[\w-]{8,}+){3})  # JWT, JWE
    | eyJ(?<![\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{2000,}+[\w.-]*                           # too long to see whole
    | eyJ(?<=\\[nt]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}                         # after an escape
    | SG\.[\w-]{20,24}\.[\w-]{39,} | key-(?<![\w-]key-)[0-9a-f]{32}\b               # SendGrid, Mailgun
    | hv[sbr]\.[\w-]{24,} | dp\.(?:pt|st|ct|sa)\.(?:[\w-]{1,35}\.)?[A-Za-z0-9]{40,}  # Vault, Doppler
    | do[opr]_v1_[0-9a-f]{64} | dapi[0-9a-f]{32}(?:-\d)?                    # DigitalOcean, Databricks
    | shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32} | sq0(?:atp|csp)-[\w-]{22,}                # Shopify, Square
    | AGE-SECRET-KEY-1[0-9A-Z]{50,} | ATATT3[\w=-]{40,} | ops_eyJ[\w+/=-]{40,}   # age, Atlassian, 1Password
    | PMAK-[0-9a-f]{24}-[0-9a-f]{34} | NRAK-[0-9A-Z]{27} | AKCp[A-Za-z0-9]{60,}  # Postman, New Relic, JFrog
    | fm2_[\w+/]{60,}=* | sntry[su]_[\w+/=]{40,}                                    # Fly, Sentry
    # Private keys without their frame: that of OpenSSH, and a whole block in base64.
    | b3BlbnNzaC1rZXktdjE[A-Za-z0-9+/]{20,}=*
    | LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFU|FQyBQUklWQVRF|PUEVOU1NI)[A-Za-z0-9+/]{20,}=*
    # Hashes of passwords, from which a weak one is soon found.
    | \$2[abxy]\$\d\d\$[A-Za-z0-9./]{50,}
    | \$(?:[156y]|apr1|argon2(?:id|i|d))\$(?:[\w./+=,]{1,40}\$){1,3}[A-Za-z0-9./+]{20,}
    # Addresses that are a secret themselves.
    | hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,})
    | discord(?:app)?\.com/api/(?:v\d+/)?webhooks/\d+/([\w-]{20,})
    | webhook\.office\.com/webhookb2/([\w@/-]{40,})
    | hooks\.zapier\.com/hooks/catch/(\d+/\w+)
    | infura\.io/(?:ws/)?v3/([0-9a-f]{32,}) | alchemy\.com/v2/([\w-]{20,})
    | \?code=([\w%=-]{30,})                                                         # OAuth, Azure Functions
    | /bot(\d{6,12}:[\w-]{30,})                                                     # Telegram
"""

# A branch or a variable can begin with these as well, so what follows has to look generated.
_PREFIXES = """
    sk- sk_ r8_ nvapi- tvly- lsv2_ pcsk_ re_ ntn_ secret_ lin_api_ figd_ dckr_pat_ dckr_oat_ glsa_ glc_ sbp_
    sb_secret_ tskey- nfp_ pul- rnd_ pscale_tkn_ pscale_pw_ xkeysib- sqp_ squ_ sqa_ phx_ bkua_ CCIPAT_ HRKU-
    pat-na1- pat-eu1- cfut_ vcp_
"""
_PREFIXED = "|".join(
    # Not within a word, unless its last letter ends an escape.
    rf"{prefix}(?:(?<![A-Za-z0-9]{prefix})|(?<=\\[nt]{prefix}))[\w-]{{20,}}"
    for prefix in _PREFIXES.split()
)
_PREFIX = "|".join(_PREFIXES.split())
_TOKENS = _FORMATS + "|" + _PREFIXED

# These begin with anything, so they are looked for only where their middle is.
_BY_MIDDLE = (
    (":aa", r"\b\d{8,12}:AA[\w-]{30,}"),  # Telegram
    (".atlasv1.", r"\b[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{40,}"),  # Terraform
    ("q~", r"(?<![\w~.-])[\w~.-]{3}\dQ~[\w~.-]{31,34}"),  # Microsoft Entra
    (".g", r"\b[MNO][\w-]{23,25}\.G[\w-]{5}\.[\w-]{27,}"),  # Discord
)

_SHORTEST = 15
# What a token has and most paths and identifiers lack.
_UNUSUAL = r"\d | eyJ | [A-Za-z](?<![A-Za-z]{2})[A-Za-z]{15} | [A-Z](?<=[a-z].)[A-Z]"
_SPACED = bytes(c if chr(c).isalnum() or chr(c) in "_-.:/+=$,@~?%\\" else 32 for c in range(256))


def find(window: Window) -> Iterator[Span]:
    # The patterns are slow for each character, so they first see only the words that are long enough.
    space = window.text.find(" ", window.stop, window.limit)
    piece = window.text[window.start : window.limit if space < 0 else space]
    words = piece.encode("ascii", "replace").translate(_SPACED).split()
    unusual = regex(_UNUSUAL).search
    long_words = " ".join(filter(unusual, [word.decode() for word in words if len(word) >= _SHORTEST]))
    if not long_words:
        return
    patterns = [_TOKENS, *(pattern for middle, pattern in _BY_MIDDLE if middle in window.lower)]
    if "peerhail-" in long_words:
        patterns.append(CODE_PATTERN)
    for pattern in patterns:
        if not regex(pattern).search(long_words):
            continue
        for found in window.matches(pattern):
            if pattern is _TOKENS and _is_only_a_name(found[0]):
                continue
            first, last = found.span(found.lastindex or 0)
            yield first, run_end(window.text, last, r"[\w+/=.-]*") if last == window.limit else last


def _is_only_a_name(token: str) -> bool:
    prefix = regex(_PREFIX).match(token)
    return bool(prefix and not is_generated(token[prefix.end() :][:200]) and not regex(_FORMATS).match(token))
