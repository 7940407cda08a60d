import asyncio

import pytest
from mcp_types import ElicitResult, ErrorData, Implementation

from tests.support.mcp_chats import text_of
from tests.support.waiting import soon

YES = ElicitResult(action="accept", content={"approve": True})
SEND = {"chat": "other", "text": "deploy \x1b[2J\nnow"}


class Person:
    """At the chat's terminal: sees each prompt, and answers when the test says so."""

    def __init__(self, answer=None):
        self.prompts = []
        self.answered = self.withdrawn = False
        self.answer = asyncio.get_running_loop().create_future()
        if answer:
            self.answer.set_result(answer)

    async def __call__(self, context, params):
        self.prompts.append(params)
        try:
            answer = await self.answer
        except asyncio.CancelledError:
            self.withdrawn = True
            raise
        self.answered = True
        return answer


@pytest.fixture
async def chats(desk):
    desk.approving = False
    return desk.puppet.add("me", prompts_person=True), desk.puppet.add("other")


async def test_the_prompt_shows_the_exact_request_and_a_yes_sends_it_once(desk, connect, chats, mode):
    person = Person(YES)
    async with connect(chats[0], mode=mode, elicitation_callback=person) as chat:
        assert "delivered" in await chat.call("send_message", **SEND)
    (prompt,) = person.prompts
    assert prompt.message == 'Send this message to "other@desk"?\n> deploy \\x1b[2J\n> now'
    assert len(desk.puppet.shown[chats[1].chat]) == 1


@pytest.mark.parametrize(
    "no", [ElicitResult(action="decline"), ElicitResult(action="accept", content={"approve": False})]
)
async def test_a_no_sends_nothing(desk, connect, chats, mode, no):
    async with connect(chats[0], mode=mode, elicitation_callback=Person(no)) as chat:
        assert "(not_approved)" in await chat.refused("send_message", **SEND)
    assert not desk.puppet.seen_by(chats[1])


@pytest.mark.parametrize(
    ("mode", "answer"),
    [
        *((mode, ElicitResult(action="accept", content={})) for mode in ("legacy", "auto")),
        *((mode, ElicitResult(action="cancel")) for mode in ("legacy", "auto")),
        ("legacy", ElicitResult(action="accept", content={"approve": "true"})),
        ("legacy", ErrorData(code=-32603, message="no terminal")),
    ],
)
async def test_an_automatic_accept_a_cancel_or_an_error_is_nobodys_answer(desk, connect, chats, mode, answer):
    progress = []

    async def note(done, total, message):
        progress.append(message)

    async with connect(chats[0], mode=mode, elicitation_callback=(person := Person(answer))) as chat:
        sending = asyncio.create_task(chat.client.call_tool("send_message", SEND, progress_callback=note))
        await soon(lambda: person.answered and progress)
        asked = await desk.asked()
        assert f"peerhail approve {asked.id}" in progress[0] and not desk.puppet.seen_by(chats[1])
        await desk.answer(asked)
        assert "delivered" in text_of(await sending)
    assert len(person.prompts) == 1


async def test_a_chat_whose_harness_may_answer_by_itself_is_not_prompted(desk, connect, chats, mode):
    desk.puppet.change(chats[0], prompts_person=False)
    async with connect(chats[0], mode=mode, elicitation_callback=(person := Person(YES))) as chat:
        sending = asyncio.create_task(chat.refused("send_message", **SEND))
        await desk.answer(await desk.asked(), yes=False)
        assert "(not_approved)" in await sending
    assert not person.prompts


@pytest.mark.parametrize(
    "client", [{"mode": "legacy"}, {"client_info": Implementation(name="claude-code", version="2")}]
)
async def test_an_answer_from_elsewhere_withdraws_the_prompt(desk, connect, chats, client):
    """A harness that probes for the stateless revision, which cannot withdraw one, is steered past it."""
    async with connect(chats[0], elicitation_callback=(person := Person()), **client) as chat:
        sending = asyncio.create_task(chat.call("send_message", **SEND))
        await soon(lambda: person.prompts)
        await desk.answer(await desk.asked())
        assert "delivered" in await sending
        await soon(lambda: person.withdrawn)


@pytest.mark.parametrize("first", [True, False])
async def test_on_the_stateless_revision_too_the_first_answer_counts(desk, connect, chats, first):
    async with connect(chats[0], elicitation_callback=(person := Person())) as chat:
        sending = asyncio.create_task(chat.client.call_tool("send_message", SEND))
        await soon(lambda: person.prompts)
        await desk.answer(await desk.asked(), yes=first)
        person.answer.set_result(ElicitResult(action="accept", content={"approve": not first}))
        result = await sending
    assert result.is_error is not first and "first answer counts" in text_of(result)
    assert len(desk.puppet.shown[chats[1].chat]) == first


async def test_a_call_made_twice_is_one_request_and_one_message(desk, connect, chats):
    async with connect(chats[0], elicitation_callback=Person()) as chat:

        def call(arguments=SEND, **more):
            return chat.client.session.call_tool("send_message", arguments, allow_input_required=True, **more)

        forms = [await call(), await call()]
        assert forms[0].request_state == forms[1].request_state and len(desk.agent.pending.all()) == 1
        answer = {"request_state": forms[0].request_state, "input_responses": {"approve": YES}}
        assert (await call({**SEND, "text": "other text"}, **answer)).is_error
        assert len(desk.agent.pending.all()) == 1
        assert text_of(await call(**answer)) == text_of(await call(**answer))
        assert (await call(**{**answer, "request_state": "made up"})).is_error
        assert (await call()).request_state != forms[0].request_state
    assert len(desk.puppet.shown[chats[1].chat]) == 1
    await soon(lambda: not desk.agent.pending.all())
