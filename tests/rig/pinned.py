"""Which harnesses the tests run, and where their copies are."""

import json
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PREFIX = CHECKOUT / ".tools" / "harnesses"
MODULES = PREFIX / "node_modules"
BIN = MODULES / ".bin"
COMPILED = PREFIX / "compiled"  # Node's byte-code, which it checks against the source before each use.

# Program: its npm package and the version that the adapters are tested with.
PINNED = {
    "claude": ("@anthropic-ai/claude-code", "2.1.358"),
    "codex": ("@openai/codex", "0.177.4"),
    "gemini": ("@google/gemini-cli", "0.72.0"),
    "opencode": ("opencode-ai", "1.19.6"),
}

# Written last, so that an install cut short does not pass for a whole one.
STAMP = MODULES / ".installed"


def is_installed() -> bool:
    return (
        STAMP.exists()
        and STAMP.read_text() == json.dumps(PINNED)
        and all((BIN / program).exists() for program in PINNED)
    )
