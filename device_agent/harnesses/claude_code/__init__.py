"""Claude Code. Its hooks import this package, so it imports nothing."""

NAME = "claude"
# In the agent's home. Hooks and the mod leave facts here that must not be missed while the agent is down.
TRACES = "claude"
