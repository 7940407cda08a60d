"""Rewrites the tables in docs/performance.md, and its chart, from the results file."""

import argparse
import re
import sys
from pathlib import Path

from benchmarks import results, tables, tools
from benchmarks.rows import judge
from benchmarks.scenarios import SCENARIOS

_CHARTED = ("users", "broker")


def _setting(measured):
    runs = {}
    for scenario, outcome in measured:
        setting = outcome["setting"]
        versions = ", ".join(f"{name} {version}" for name, version in setting["versions"].items())
        size = "" if outcome["size"] == 1 else f" **At {outcome['size']:g} of full size.**"
        words = f"Measured on {setting['date']} on {setting['hardware']}. {versions}.{size}"
        runs.setdefault(words, []).append(f"`{scenario.name}`")
    if len(runs) == 1:
        return next(iter(runs))
    return "\n".join(f"- {', '.join(names)}: {words}" for words, names in runs.items())


def page(text, measured):
    parts = {"setting": _setting(measured)}
    for table in {scenario.table for scenario in SCENARIOS.values()}:
        found = [(scenario, outcome) for scenario, outcome in measured if scenario.table == table]
        parts[table] = tables.markdown(found) if found else "Not measured yet."
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.S)
    return marked.sub(lambda match: f"{match[1]}{parts[match[2]]}\n{match[3]}", text)


def chart(measured, path):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    bars = [
        (row.label, verdict)
        for scenario, outcome in measured
        for row in scenario.rows
        if scenario.table in _CHARTED and (verdict := judge(row, outcome)).margin
    ]
    figure = Figure(figsize=(9, 1.2 + 0.28 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for place, (_, verdict) in enumerate(bars):
        axes.barh(place, verdict.margin - 1, left=1, color="#2b7bba" if verdict.met else "#d9631e")
    axes.set_yticks(range(len(bars)), [label for label, _ in bars])
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}x")
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.set_xlabel("Left of the line misses its target; right of it beats it")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    path.parent.mkdir(exist_ok=True)
    # The same results give the same file.
    with rc_context({"svg.hashsalt": "peerhail", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=results.PATH)
    parser.add_argument("--docs", type=Path, default=tools.CHECKOUT / "docs")
    options = parser.parse_args()
    found = results.load(options.results)
    if not (measured := [(scenario, found[name]) for name, scenario in SCENARIOS.items() if name in found]):
        sys.exit(f"{options.results} holds no results. Run `make bench`.")
    document = options.docs / "performance.md"
    document.write_text(page(document.read_text(), measured))
    chart(measured, options.docs / "images" / "performance.svg")
    if missing := [name for name in SCENARIOS if name not in found]:
        print(f"Left out, since they were not run: {', '.join(missing)}", file=sys.stderr)


if __name__ == "__main__":
    main()
