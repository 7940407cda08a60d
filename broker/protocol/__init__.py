"""The public contract between devices and the broker. Nothing here does I/O or reads a clock."""
