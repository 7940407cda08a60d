"""Claude Code. Its hooks import this package, so it holds nothing."""
