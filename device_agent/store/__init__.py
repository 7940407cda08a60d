"""The device's SQLite file: schema, migrations and queries."""
