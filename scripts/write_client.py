"""Writes the parts of `Client` that follow from the actions' declarations: `make client`.

They are written out, and not made at run time, so that type checkers see them and commands start quickly.
"""

import inspect
import keyword
import subprocess
import sys
from pathlib import Path

import msgspec
import msgspec.inspect as kinds

from device_agent import actions
from device_agent.client import account, chats
from device_agent.control.starts import Plan
from device_agent.dispatch.action import ACTIONS

PACKAGE = Path(actions.__file__).parents[1]
NOTICE = "`make client` writes this file from the actions. Do not edit it."

# The public name of a record, where that is not its own without "View".
NAMES = {"Survey": "Listing", "Row": "Activity", "Paired": "Pairing"}
# Sets of choices that have a public name, by one of their members.
CHOICES = {"workspace-write": "Level", "reconnecting": "Presence", "relayed": "State", "hold": "Reception"}
PLAIN = {
    kinds.StrType: "str",
    kinds.DateTimeType: "str",
    kinds.BoolType: "bool",
    kinds.IntType: "int",
    kinds.FloatType: "float",
    kinds.NoneType: "None",
}
BY_HAND = {name for kind in (account.AccountCalls, chats.ChatCalls) for name in vars(kind)}


class Types:
    """Spells types as JSON has them, and gathers the definitions that this needs."""

    def __init__(self):
        self.definitions = {}

    def spell(self, kind, prefix=""):
        match kind:
            case kinds.UnionType(types=members):
                return " | ".join(self.spell(member, prefix) for member in members)
            case kinds.ListType(item_type=item):
                return f"list[{self.spell(item, prefix)}]"
            case kinds.DictType(value_type=value):
                return f"dict[str, {self.spell(value, prefix)}]"
            case kinds.EnumType(cls=choices):
                return self.literal([choice.value for choice in choices], prefix)
            case kinds.LiteralType(values=values):
                return self.literal(list(values), prefix)
            case kinds.StructType():
                return prefix + self.record(kind)
        return PLAIN[type(kind)]

    def literal(self, values, prefix):
        spelled = f"Literal{values!r}"
        if name := next((CHOICES[value] for value in values if value in CHOICES), None):
            self.definitions[name] = f"{name} = {spelled}"
        return prefix + name if name else spelled

    def record(self, kind):
        name = NAMES.get(kind.cls.__name__, kind.cls.__name__.removesuffix("View"))
        unset = {one.name for one in msgspec.structs.fields(kind.cls) if one.default is msgspec.UNSET}
        base, fields = "TypedDict", kind.fields
        if (parent := kind.cls.__base__).__name__.endswith("View"):
            base, fields = self.record(kinds.type_info(parent)), fields[len(parent.__struct_fields__) :]
        spelled = {
            one.encode_name: ("NotRequired[{}]" if one.name in unset else "{}").format(self.spell(one.type))
            for one in fields
        }
        self.define(name, spelled, base)
        return name

    def define(self, name, fields, base="TypedDict"):
        if any(map(keyword.iskeyword, fields)):
            pairs = ", ".join(f"{field!r}: {kind}" for field, kind in fields.items())
            text = f"{name} = TypedDict({name!r}, {{{pairs}}})"
        else:
            text = f"class {name}({base}):\n" + "\n".join(f"    {one}: {fields[one]}" for one in fields)
        assert self.definitions.setdefault(name, text) == text, f"Two records are named {name}."


def method(name, action, result, types):
    """What is required, and a first argument that is text, can be given by position."""
    by_position, by_name, passed = [], [], []
    for number, field in enumerate(kinds.type_info(action.request).fields):
        kind = types.spell(field.type, "results.")
        if field.required:
            spelled = f"{field.name}: {kind}"
        elif kind == "bool":
            spelled = f"{field.name}: bool = {field.default}"
        else:
            spelled = f"{field.name}: {kind.removesuffix(' | None')} | None = None"
        is_positional = field.required or (number == 0 and kind.startswith("str"))
        (by_position if is_positional else by_name).append(spelled)
        passed.append(f"{field.name}={field.name}")
    parameters = ", ".join(["self", *by_position, *(["*", *by_name] if by_name else [])])
    arguments = ", ".join([repr(name), *["PATIENT_CALL_S"] * action.policy.get("slow", False), *passed])
    key = f"[{action.policy['key']!r}]" if "key" in action.policy else ""
    doc = f'        """{inspect.getdoc(action.handler)}"""\n' if action.handler.__doc__ else ""
    call = f"{'return ' * (result != 'None')}self._call({arguments}){key}"
    return f"    def {name}({parameters}) -> {result}:\n{doc}        {call}\n"


def files():
    """Each file's path and text."""
    actions.declare_all()
    types, methods = Types(), []
    for name, action in sorted(ACTIONS.items()):
        if action.policy.get("client", True):
            result = types.spell(kinds.type_info(action.handler.__annotations__["return"]), "results.")
            methods += [] if name in BY_HAND else [method(name, action, result, types)]
    choices = {one.name: types.spell(one.type) for one in kinds.type_info(Plan).fields if not one.required}
    types.define("Plan", choices, "TypedDict, total=False")
    types.define("Message", dict.fromkeys(("id", "text", "from"), "str"))
    results = (
        '"""What `Client` returns, for type checkers. At run time each is a plain dict, as `--json` '
        "prints it.\n\n"
        f'Times are RFC 3339 strings. {NOTICE}\n"""\n\n'
        "from typing import Literal, NotRequired, TypedDict\n\n" + "\n".join(types.definitions.values())
    )
    calls = (
        f'"""The calls that go to the agent as they are.\n\n{NOTICE}\n"""\n\n'
        '# mypy: disable-error-code="no-any-return"\n\n'
        "from device_agent.client.pool import PATIENT_CALL_S, Pool\n"
        "lazy from device_agent import results\n\n\n"
        "class PlainCalls(Pool):\n" + "\n".join(methods)
    )
    for path, text in ((PACKAGE / "results.py", results), (PACKAGE / "client/plain.py", calls)):
        ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", path]
        yield path, subprocess.run(ruff, input=text, capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    for path, text in files():
        path.write_text(text)
