"""`python -m tests.rig [PYTEST ARGUMENTS]`, or `python -m tests.rig --run COMMAND...`."""

import os
import sys

from tests.rig import sandbox


def main(arguments: list[str]) -> None:
    by_hand = arguments[:1] == ["--run"]
    if arguments == ["--run"]:
        sys.exit("Name a command, as in `python -m tests.rig --run bash`.")
    if lacks := "; ".join(sandbox.missing()):
        if by_hand or os.environ.get("CI") == "true":
            sys.exit(f"Cannot run the real harnesses. Missing: {lacks}.")
        print(f"Skipped tests/harnesses, the tests with real harnesses. Missing: {lacks}.")
    elif by_hand:
        sandbox.run(arguments[1:])
    else:
        options = ["-p", "tests.rig.jobs", "-o", "testpaths=tests/harnesses"]
        sandbox.run([sys.executable, "-m", "pytest", *options, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
