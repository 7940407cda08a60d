"""Each scenario names its sides and the rows that it fills."""

from benchmarks.scenarios import crowd, flood, footprint, history, messaging, relaying, scale

SCENARIOS = {
    scenario.name: scenario
    for module in (messaging, footprint, relaying, flood, crowd, scale, history)
    for scenario in module.SCENARIOS
}
