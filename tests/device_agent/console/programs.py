"""Stand-ins for desktop programs."""

import json
import sys


def recording_program(folder, name):
    """A program that only notes its arguments. Returns a function that gives those of each run so far."""
    log = folder / f"{name}.log"
    log.touch()
    program = folder / name
    note = f"print(json.dumps(sys.argv[1:]), file=open({str(log)!r}, 'a'))"
    program.write_text(f"#!{sys.executable}\nimport json, sys\n{note}\n")
    program.chmod(0o755)
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]
