"""The local API: JSON-RPC on a Unix socket that only this user can open. It holds no rules."""
