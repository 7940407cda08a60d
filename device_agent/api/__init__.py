"""The local API: the actions as JSON-RPC, on a Unix socket."""
