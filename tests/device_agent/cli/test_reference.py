"""docs/cli.md and docs/python.md, held to the code."""

import ast
import re
from pathlib import Path

from device_agent import Client, Listener, errors
from device_agent.cli.command import COMMANDS
from device_agent.cli.parser import MODULES, whole_parser

ROOT = Path(__file__).parents[3]
SOURCE = list((ROOT / "device_agent").rglob("*.py"))


def usage(name):
    words = [name]
    for flag, details in COMMANDS[name].options:
        value = details.get("metavar", "")
        if flag.startswith("--"):
            words.append(f"[{flag} {value}]".replace(" ]", "]"))
        else:
            words.append({"?": f"[{value}]", "+": f"{value}..."}.get(details.get("nargs"), value))
    return " ".join(words)


def test_every_command_is_documented_with_exactly_its_options():
    whole_parser()
    page = (ROOT / "docs/cli.md").read_text()
    assert sorted(re.findall(r"^\| `peerhail ([^`]+)`", page, re.MULTILINE)) == sorted(map(usage, COMMANDS))
    assert {name.split()[0] for name in COMMANDS} == set(MODULES)
    known = {flag for command in COMMANDS.values() for flag, _ in command.options}
    assert set(re.findall(r"--[a-z][a-z-]+", page)) - known <= {"--json", "--help", "--version"}


def test_the_documented_error_codes_exist_and_have_the_documented_exit_codes():
    rows = re.findall(r"^\| `(\w+)` \| (\d) \|", (ROOT / "docs/cli.md").read_text(), re.MULTILINE)
    assert errors.EXIT_CODES.keys() == dict(rows).keys()
    source = "".join(path.read_text() for path in SOURCE)
    for code, exit_code in rows:
        assert f'"{code}"' in source and errors.PeerhailError(code, "").exit_code == int(exit_code), code


def test_every_code_that_is_raised_is_in_the_table():
    raised = {
        word.value
        for path in SOURCE
        for call in ast.walk(ast.parse(path.read_text()))
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "PeerhailError" and call.args
        for word in (call.args[0], *ast.iter_child_nodes(call.args[0]))
        if isinstance(word, ast.Constant) and not isinstance(call.args[0], ast.Subscript)
    }
    assert "usage" in raised and raised <= errors.EXIT_CODES.keys()


def test_every_method_of_the_client_is_documented():
    page = (ROOT / "docs/python.md").read_text()
    methods = {name for kind in (Client, Listener) for name in dir(kind) if not name.startswith("_")}
    assert set(re.findall(r"`(\w+)\(", page)) == methods
