"""The connected installations. A harness can have several, as with two values of CLAUDE_CONFIG_DIR."""

from collections.abc import Mapping
from itertools import count

from device_agent.config import Config
from device_agent.harnesses import catalog
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf

# An installation's key is its harness's name. Any but the first adds this, and a number.
_BREAK = "\n"


def harness_of(key: str) -> str:
    return key.partition(_BREAK)[0]


class Installations:
    def __init__(self, database: Database, config: Config) -> None:
        self._config = config
        self.settings: Shelf[dict[str, str]] = Shelf(database, "connected", dict[str, str])

    def harnesses(self) -> list[str]:
        return list(dict.fromkeys(map(harness_of, self.settings)))

    def of(self, harness: str) -> list[str]:
        return sorted(key for key in self.settings if harness_of(key) == harness)

    def chosen(self, harness: str, environ: Mapping[str, str]) -> str | None:
        """The one that a shell with this environment would run, if it is connected."""
        if not (keys := self.of(harness)):
            return None
        integration = catalog.integration(harness, self._config.settings)
        place = integration.place(environ)
        return next((key for key in keys if integration.place_of(self.settings[key]) == place), None)

    def new_key(self, harness: str) -> str:
        keys = (f"{harness}{_BREAK}{number}" if number > 1 else harness for number in count(1))
        return next(key for key in keys if key not in self.settings)
