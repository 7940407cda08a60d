"""The release, and the version of everything that travels between devices and the broker."""

__version__ = "0.1.0"

WIRE_VERSION = 1
