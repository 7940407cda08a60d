"""Slow and periodic work, done by an rq worker. Relaying does not depend on it."""
