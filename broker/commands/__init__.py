"""One module for each command of `peerhail-broker`, imported only when it runs."""
