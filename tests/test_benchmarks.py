"""The benchmarks run, and can tell bad from good. No figure is judged here."""

import io
import sys

import pytest

from benchmarks import arrivals, report, results, tables, tools
from benchmarks.arrivals import Arrivals, Misdelivery, check, note
from benchmarks.peers import Hcom, Puenteo
from benchmarks.rounds import Bench, Scenario, run
from benchmarks.rows import Row, at_least, at_most, faster, judge, limit
from benchmarks.scenarios import SCENARIOS
from benchmarks.scenarios.footprint import processes_for_a_tool_call
from benchmarks.scenarios.messaging import one_at_a_time
from tests.support.devices import BIN

SETTING = {"date": "2027-01-01", "hardware": "2 cores", "versions": {"Python": "3.15"}}


def outcome_of(**samples):
    sides = {side: {"figure": values} for side, values in samples.items()}
    return {"rounds": 3, "size": 1, "took_s": 0, "samples": sides, "failures": {}, "setting": SETTING}


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks run on Linux")
@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("send", "peerhail MCP"),
        ("burst", "peerhail"),
        ("hook", "peerhail"),
        ("pipelined", "peerhail"),
        ("flood", "one device posts small messages"),
        ("history", "365 days of history"),
    ],
)
def test_a_scenario_gives_the_figures_that_its_rows_show(tmp_path, name, side):
    scenario = SCENARIOS[name]
    outcome = run(scenario, Bench(tmp_path / "homes", BIN, size=0.01), 1, lambda each: each == side)
    assert outcome["failures"] == {}
    wanted = {row.figure for row in scenario.rows if row.ours == side}
    assert wanted and wanted <= set(outcome["samples"][side])


def test_every_row_names_sides_of_its_scenario():
    for scenario in SCENARIOS.values():
        for row in scenario.rows:
            assert {row.ours, *row.against, *row.beside} <= set(scenario.sides)


def test_senders_may_overtake_each_other_but_not_themselves():
    check([1, 0, 3, 2], 4, senders=2)
    with pytest.raises(Misdelivery, match="0 arrived after 2"):
        check([1, 2, 3, 0], 4, senders=2)


@pytest.mark.parametrize(
    ("printed", "complaint"),
    [
        ({2: []}, "never arrived"),
        ({4: [4, 4]}, "more often"),
        ({1: [2], 2: [1]}, "1 arrived after 2"),
    ],
)
def test_a_side_that_loses_doubles_or_reorders_fails_and_has_no_figures(
    tmp_path, monkeypatch, printed, complaint
):
    monkeypatch.setattr(arrivals, "PATIENCE_S", 0.01)

    def side(faults):
        heard = Arrivals()

        def send(number):
            heard.read(io.BytesIO("".join(f"{note(n)}\n" for n in faults.get(number, [number])).encode()))

        yield one_at_a_time(send, heard, 2)

    row = Row("Send", "p50", "ms", faster(2), ("hcom",))
    sides = {"peerhail": lambda _: side({}), "hcom": lambda _: side(printed)}
    scenario = Scenario("send", "users", "", sides, [row])
    outcome = run(scenario, Bench(tmp_path, BIN), 1)
    assert list(outcome["samples"]) == ["peerhail"]
    assert complaint in outcome["failures"]["hcom"]
    assert "hcom: failed" in tables.plain(scenario, outcome)
    assert judge(row, outcome).met is None


@pytest.mark.parametrize(
    ("target", "rival", "ratio", "met"),
    [
        (faster(4), "low", 5, True),
        (faster(6), "low", 5, False),
        (at_most(0.1), "low", 0.2, False),
        (at_least(0.01), "high", 0.02, True),
        (at_least(0.1), "high", 0.02, False),
        (limit(1.5), "low", 0.2, False),
    ],
)
def test_a_row_is_judged_against_the_strongest_rival(target, rival, ratio, met):
    outcome = outcome_of(peerhail=[1, 2, 4], low=[10, 10, 10], high=[100, 100, 100])
    verdict = judge(Row("", "figure", "", target, ("high", "low")), outcome)
    assert (verdict.rival, verdict.ratio, verdict.met) == (rival, pytest.approx(ratio), met)


def test_only_hooks_that_match_an_ordinary_tool_are_counted():
    hooks = {"PreToolUse": [{"matcher": "^mcp__", "hooks": [{}]}]}
    assert processes_for_a_tool_call({"hooks": hooks}) == 0
    hooks |= {"PostToolUse": [{"hooks": [{}]}, {"matcher": "Bash|Edit", "hooks": [{}]}]}
    assert processes_for_a_tool_call({"hooks": hooks}) == 2


@pytest.mark.parametrize("peer", [Hcom, Puenteo])
def test_a_peer_is_refused_outside_the_sandbox(tmp_path, peer):
    with pytest.raises(RuntimeError, match="sandbox"):
        peer(Bench(tmp_path, BIN))


def test_a_later_run_replaces_only_its_own_scenario_on_the_page(tmp_path):
    path = tmp_path / "results.json"
    for name, ours in (("read", 1), ("local", 7), ("read", 55)):
        samples = {"peerhail": {"p50": [ours]}, "hcom": {"p50": [110]}}
        results.merge(path, name, outcome_of() | {"samples": samples})
    measured = [(SCENARIOS[name], outcome) for name, outcome in results.load(path).items()]
    page = report.page((tools.CHECKOUT / "docs" / "performance.md").read_text(), measured)
    assert "| 55 ms | hcom: 110 ms | 2x (2 to 2) | 3x faster than hcom | MISSED |" in page
    assert "| 7 ms | puenteo: not run" in page
    assert report.page(page, measured) == page
