"""Installs what is measured, then runs the scenarios in the sandbox, which has no network but loopback."""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import results, tables, tools
from benchmarks.rounds import Bench, run
from benchmarks.scenarios import SCENARIOS
from tests.rig import sandbox

# Homes are mounted here: on the checkout's disk, but outside its repository, and short enough for sockets.
_HOMES = Path("/tmp/bench")


def _options():
    listing = "\n".join(f"  {name:12} {one.about}" for name, one in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measures peerhail beside its peers.",
        epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--size", type=float, default=1, help="scales counts and durations; default: 1")
    parser.add_argument("--no-peers", action="store_true", help="measure peerhail alone")
    parser.add_argument("--side", action="append", metavar="TEXT", help="only sides whose name holds TEXT")
    parser.add_argument("--results", type=Path, default=results.PATH, help="the JSON file to merge into")
    options = parser.parse_args()
    if unknown := set(options.names) - set(SCENARIOS):
        parser.error(f"no scenario is named {', '.join(sorted(unknown))}. --help lists them.")
    if options.rounds < 1 or options.size <= 0:
        parser.error("--rounds and --size must be above zero.")
    if not options.results.resolve().is_relative_to(tools.CHECKOUT):
        parser.error("--results must lie in the checkout, which is all that the sandbox can write to.")
    return options


def _measure(options, folder):
    def wanted(side):
        named = not options.side or any(text in side for text in options.side)
        return named and not (options.no_peers and side.startswith(tools.PEERS))

    setting = results.setting(peers=not options.no_peers)
    failed = False
    for name in options.names or SCENARIOS:
        print(f"\n{name}: {SCENARIOS[name].about}", file=sys.stderr)
        bench = Bench(folder / name, tools.OURS, options.size)
        outcome = run(SCENARIOS[name], bench, options.rounds, wanted) | {"setting": setting}
        print(tables.plain(SCENARIOS[name], outcome), flush=True)
        results.merge(options.results, name, outcome)
        failed |= any(not side.startswith(tools.PEERS) for side in outcome["failures"])
    return int(failed)


def main():
    options = _options()
    if not sandbox.is_inside():
        if sys.platform != "linux":
            sys.exit("The benchmarks need Linux namespaces.")
        tools.install(peers=not options.no_peers)
        sandbox.run(
            [sys.executable, "-m", "benchmarks", *sys.argv[1:], f"--results={options.results.resolve()}"]
        )
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory(prefix=tools.HOMES_PREFIX, dir=tools.FOLDER) as homes:
        _HOMES.mkdir()
        subprocess.run(["mount", "-n", "--bind", homes, _HOMES], check=True)
        if results.file_system(_HOMES) in ("tmpfs", "ramfs"):
            sys.exit("The checkout is in memory, where fsync costs nothing. Move it to a disk.")
        return _measure(options, _HOMES)


if __name__ == "__main__":
    sys.exit(main())
