"""When two names are the same name."""

import unicodedata


def fold(name: str) -> str:
    """The same for every way of typing a name: letter case, spacing, composed or decomposed accents."""
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()
