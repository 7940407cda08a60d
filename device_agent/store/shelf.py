"""Small typed records by key: read from memory, written through to the database."""

from collections.abc import Iterator, MutableMapping
from typing import overload

import msgspec

from device_agent.store.database import Database


class Shelf[T](MutableMapping[str, T]):
    """Records are stored as JSON objects, so a field with a default can be added with no migration."""

    def __init__(self, database: Database, kind: str, record_type: type[T]) -> None:
        self._database = database
        self._kind = kind
        self._decoder = msgspec.json.Decoder(record_type)
        self._load()
        database.rolled_back.listen(lambda _: self._load())

    def _load(self) -> None:
        rows = self._database.rows("SELECT key, data FROM records WHERE kind = ?", self._kind)
        self._records = {key: self._decoder.decode(data) for key, data in rows}

    def __getitem__(self, key: str) -> T:
        return self._records[key]

    @overload
    def get(self, key: str, /) -> T | None: ...
    @overload
    def get[D](self, key: str, default: D, /) -> T | D: ...
    def get(self, key: str, default: object = None, /) -> object:
        """Mapping's own goes through an exception, and every message asks several shelves."""
        return self._records.get(key, default)

    def __setitem__(self, key: str, record: T) -> None:
        if self._records.get(key) != record:
            self._database.write(
                "REPLACE INTO records VALUES (?, ?, ?)", self._kind, key, msgspec.json.encode(record)
            )
            self._records[key] = record

    def __delitem__(self, key: str) -> None:
        del self._records[key]
        self._database.write("DELETE FROM records WHERE kind = ? AND key = ?", self._kind, key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)
