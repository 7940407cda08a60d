"""Everything that the broker keeps in Redis, and how it reaches Redis."""
