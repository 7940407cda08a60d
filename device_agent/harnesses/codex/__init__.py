"""Codex. The agent joins the app-server daemon that Codex's own terminals share, as one more client."""
