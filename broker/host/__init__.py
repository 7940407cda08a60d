"""Running a broker on a machine: its directory, addresses, certificate and child processes."""
