"""What adapters share; docs/adapters.md lists the parts. Hooks import this package, so it holds nothing."""
