"""One line of a table: which figure it shows, what that is held against, and whether the target is met."""

from dataclasses import dataclass
from statistics import median

OURS = "peerhail"


@dataclass(frozen=True)
class Target:
    """`bound` is on our figure divided by the other side's, or else on our figure itself."""

    bound: float
    at_least: bool
    words: str
    relative: bool = True
    inverted: bool = False  # shown as theirs divided by ours


def faster(times):
    return Target(1 / times, False, f"{times:g}x faster", inverted=True)


def at_least(times):
    return Target(times, True, f"at least {times:g}x")


def at_most(times):
    return Target(times, False, f"at most {times:g}x")


def limit(bound):
    return Target(bound, False, f"at most {bound:,g}", relative=False)


@dataclass(frozen=True)
class Row:
    label: str
    figure: str
    unit: str
    target: Target | None = None
    against: tuple[str, ...] = ()  # the strongest of these counts
    beside: tuple[str, ...] = ()  # only shown
    ours: str = OURS


@dataclass(frozen=True)
class Verdict:
    rival: str | None = None
    ratio: float | None = None  # the median of the rounds' own ratios
    spread: tuple[float, float] | None = None
    met: bool | None = None  # None without a target, or without the figures to judge it by
    margin: float | None = None  # 1 is on target, and more is better


def values(outcome, side, figure):
    return outcome["samples"].get(side, {}).get(figure)


def judge(row, outcome):
    target = row.target or at_most(1)
    if not (ours := values(outcome, row.ours, row.figure)):
        return Verdict()
    rivals = {side: found for side in row.against if (found := values(outcome, side, row.figure))}
    rival = (max if target.at_least else min)(rivals, key=lambda side: median(rivals[side]), default=None)
    ratios = (
        [mine / theirs for mine, theirs in zip(ours, rivals[rival], strict=True) if theirs] if rival else []
    )
    shown = [1 / ratio for ratio in ratios] if target.inverted else ratios
    comparison = (rival, median(shown), (min(shown), max(shown))) if shown else (rival, None, None)
    if not row.target or not (judged := ratios if target.relative else ours):
        return Verdict(*comparison)
    figure = 1 / median(shown) if target.inverted else median(judged)
    more, less = (figure, target.bound) if target.at_least else (target.bound, figure)
    return Verdict(*comparison, more >= less, more / less if more > 0 and less > 0 else None)
