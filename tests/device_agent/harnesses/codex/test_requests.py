import asyncio

import msgspec
import pytest

from device_agent.concurrency import Background
from device_agent.harnesses.codex.requests import Request, Requests, question
from device_agent.harnesses.codex.server import Frame
from device_agent.harnesses.codex.wire import Change, Item

FORM = "mcpServer/elicitation/request"


class Sides:
    """The person on one side, and Codex on the other."""

    def __init__(self, answer):
        self.answer = answer
        self.asked = []
        self.responses = []

    async def persons_answer(self, chat, text):
        self.asked.append(text)
        return self.answer

    async def respond(self, id, result):
        self.responses.append((id, result))


@pytest.mark.parametrize(
    ("answer", "responses"),
    [(True, [(7, {"decision": "accept"})]), (False, [(7, {"decision": "decline"})]), (None, [])],
)
async def test_codex_gets_the_persons_answer_once_and_none_when_the_request_lapses(answer, responses):
    sides, background = Sides(answer), Background()
    requests = Requests(sides, background)
    requests.item_started("chat", Item(type="fileChange", id="patch", changes=[Change(path="/etc/hosts")]))
    for _ in range(2):  # Codex repeats its open requests at each resume
        frame = Frame(7, "item/fileChange/requestApproval")
        requests.relay(sides, "chat", frame, Request(thread_id="chat", item_id="patch"))
    while background:
        await asyncio.sleep(0)
    assert sides.asked == ["Change files:\n/etc/hosts"] and sides.responses == responses


def form(server, properties):
    params = {"serverName": server, "message": "Allow?", "requestedSchema": {"properties": properties}}
    return msgspec.convert(params | {"_meta": {"tool_params": {"table": "users"}}}, Request)


def test_only_another_servers_yes_or_no_form_is_put_to_the_person():
    assert question(FORM, form("database", {}), [])[0] == 'database: Allow?\n{"table": "users"}'
    assert question(FORM, form("database", {"name": {}}), []) is None
    assert question(FORM, form("peerhail", {}), []) is None
