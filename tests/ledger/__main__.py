import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.ledger.books import run

parser = argparse.ArgumentParser(prog="python -m tests.ledger")
parser.add_argument("--messages", type=int, default=100_000)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument(
    "--keep", type=Path, metavar="DIR", help="run in this new folder, and leave the logs there"
)
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    began = time.monotonic()
    balance = run(
        options.keep or Path(scratch),
        messages=options.messages,
        faults=options.faults,
        seed=options.seed,
        say=lambda line: print(f"{time.monotonic() - began:6.0f} s  {line}", file=sys.stderr),
    )
print(f"{balance} in {time.monotonic() - began:.0f} s")
sys.exit(not balance.clean)
