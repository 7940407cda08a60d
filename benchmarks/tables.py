"""A scenario's outcome as lines for a terminal, or as Markdown."""

from statistics import median

from benchmarks.rows import judge, values

_HEADINGS = ("Row", "peerhail", "Beside it", "Ratio (spread)", "Target", "Result")


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _figure(row, outcome, side):
    if side in outcome["failures"]:
        return "failed"
    if not (found := values(outcome, side, row.figure)):
        return "not run"
    over = "over " if any(values(outcome, side, "gave up") or ()) else ""
    return f"{over}{number(median(found))} {row.unit}".strip()


def cells(row, outcome):
    verdict = judge(row, outcome)
    others = "; ".join(f"{side}: {_figure(row, outcome, side)}" for side in (*row.against, *row.beside))
    ratio = target = result = ""
    if verdict.ratio is not None:
        ratio = f"{number(verdict.ratio)}x"
        if outcome["rounds"] > 1:
            ratio += f" ({' to '.join(map(number, verdict.spread))})"
    if row.target:
        versus = verdict.rival or "".join(row.against[:1])
        joint = " than " if row.target.inverted else " of "
        target = row.target.words + (joint + versus if row.target.relative else f" {row.unit}".rstrip())
        result = {True: "met", False: "MISSED", None: "not judged"}[verdict.met]
    return row.label, _figure(row, outcome, row.ours), others, ratio, target, result


def failures(scenario, outcome):
    return [f"`{scenario.name}`, {side}, failed: {why}" for side, why in outcome["failures"].items()]


def plain(scenario, outcome):
    lines = []
    for row in scenario.rows:
        label, ours, others, ratio, target, result = cells(row, outcome)
        details = " | ".join(filter(None, (ratio, target and f"target {target}", others)))
        lines.append(f"  {result:10} {label:58} {ours:>14}  {details}")
    return "\n".join(
        [*lines, *failures(scenario, outcome), f"  ({outcome['took_s']} s at size {outcome['size']:g})"]
    )


def markdown(measured):
    """`measured` holds pairs of a scenario and its outcome."""
    lines = [("Scenario", *_HEADINGS), ("---",) * (len(_HEADINGS) + 1)]
    lines += [(f"`{one.name}`", *cells(row, outcome)) for one, outcome in measured for row in one.rows]
    notes = [f"\n{failure}" for one, outcome in measured for failure in failures(one, outcome)]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), *notes])
