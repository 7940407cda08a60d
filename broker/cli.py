"""The `peerhail-broker` command line."""

import argparse
import dataclasses
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from broker.errors import BrokerError
from broker.protocol.version import __version__
from broker.settings import PREFIX, Settings

_USAGE_EXIT = 2
_INTERRUPTED_EXIT = 130

_FIELDS = {field.name: field.metadata for field in dataclasses.fields(Settings)}
_WHERE = ("data", "redis_url")

_SECRETS = f"""\
Every flag is also a variable: --public-url is {PREFIX}PUBLIC_URL. Two secrets are variables only.
{PREFIX}SECRET stamps rosters, and must be the same on every replica (default: DIR/stamp.secret).
{PREFIX}OPERATOR_TOKEN opens /v1/status and /metrics (default: DIR/operator.token)."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_USAGE_EXIT, f"error: {message}; see `{self.prog} --help`\n")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _add_settings(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    for name in names:
        about = _FIELDS[name]
        kind = (
            {"metavar": about["metavar"]} if about["metavar"] else {"action": "store_const", "const": "true"}
        )
        parser.add_argument(_flag(name), help=about["help"], default=argparse.SUPPRESS, **kind)


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="peerhail-broker", description="Relays sealed envelopes between devices.")
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(json=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *settings: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        _add_settings(added, settings)
        return added

    command(
        "serve", "Run the broker.", *(name for name in _FIELDS if "help" in _FIELDS[name])
    ).epilog = _SECRETS
    worker = command(
        "worker", "Run the worker that expires mail and rolls up usage.", *_WHERE, "jobs_redis_url"
    )
    worker.add_argument("--until-stdin-closes", action="store_true", help=argparse.SUPPRESS)
    command("signup", "Print a one-time code that creates an account.", *_WHERE, "public_url")
    setup = command("setup", "Install a Redis server with this machine's package manager.")
    setup.add_argument("--yes", action="store_true", help="do not ask first")
    _add_json(command("doctor", "Check Redis, the replicas and the worker.", *_WHERE, "jobs_redis_url"))

    accounts = command("accounts", "List the accounts, or delete one.", *_WHERE)
    actions = accounts.add_subparsers(dest="action", metavar="ACTION")
    listing = actions.add_parser("list", help="List the accounts (the default).")
    delete = actions.add_parser("delete", help="Delete an account and its mail, and cut its devices off.")
    delete.add_argument("account", metavar="ID")
    delete.add_argument("--yes", action="store_true", help="do not ask first")
    for each in (listing, delete):
        _add_settings(each, _WHERE)
    for each in (accounts, listing, delete):
        _add_json(each)
    return parser


def _settings(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> Settings:
    """A flag outranks its variable. An empty value counts as none, as Compose passes unset ones so."""
    values = {}
    for name, about in _FIELDS.items():
        source = _flag(name) if name in arguments else PREFIX + name.upper()
        if text := getattr(arguments, name, os.environ.get(source, "")).strip():
            try:
                values[name] = about["parse"](text)
            except ValueError as error:
                parser.error(f"{source}: {error}")
    return Settings(**values)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    settings = _settings(parser, arguments)
    try:
        status: int = importlib.import_module(f"broker.commands.{arguments.command}").run(settings, arguments)
    except (BrokerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code if isinstance(error, BrokerError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED_EXIT
    return status
