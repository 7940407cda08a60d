"""One JSON object a line, on stderr. Events carry ids and codes, never names or content."""

import json
import logging

from broker.protocol.quantities import rfc3339

_logger = logging.getLogger("broker")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": rfc3339(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    _logger.setLevel(logging.INFO)


def info(event: str, **facts: object) -> None:
    _logger.info(event, extra={"facts": facts})


def warning(event: str, **facts: object) -> None:
    _logger.warning(event, extra={"facts": facts})


def bug(event: str) -> None:
    """Logs the exception that is being handled."""
    _logger.exception(event)
