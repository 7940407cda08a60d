"""peerhail beside its peers. docs/performance.md has the method, and `--help` the options."""
