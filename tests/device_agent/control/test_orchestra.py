import asyncio

import pytest

from device_agent.control.orchestra import Assignment
from device_agent.control.starts import Plan
from device_agent.model import Access, Level, Status
from device_agent.rules.caller import PERSON, Caller
from tests.support.agents import refused
from tests.support.waiting import soon

REVIEW = Assignment("reviewer", "look")


@pytest.fixture
async def conductor(desk):
    proposal = await desk.do.propose(desk.puppet.add("proposer"), "the brief")
    assert not desk.puppet.launches
    started = await desk.do.start_proposal(PERSON, proposal.id, "the edited brief", None, Level.READ_ONLY)
    with refused("not_found"):
        await desk.do.start_proposal(PERSON, proposal.id, None, None, None)
    assert "> the edited brief" in desk.puppet.launches.pop(started.id).prompt
    return Caller(started.id)


async def test_a_role_keeps_the_orchestrators_model_however_it_spells_their_harness(desk, conductor):
    desk.configure('[roles.helper]\ninstructions = "Help."\nharness = "Puppet"\n')
    desk.puppet.change(conductor, model="large")
    running = asyncio.create_task(desk.do.run_roles(conductor, [Assignment("helper", "help")]))
    ((agent, launch),) = (await soon(lambda: desk.puppet.launches)).items()
    desk.puppet.finish(Caller(agent), "helped")
    await running
    assert launch.model == "large"


async def test_role_agents_run_with_their_roles_access_out_of_every_chats_reach(desk, conductor):
    desk.configure('[roles.deployer]\ninstructions = "Deploy it."\naccess = "full"\nmodel = "large"\n')
    running = asyncio.create_task(desk.do.run_roles(conductor, [REVIEW, Assignment("deployer", "ship")]))
    await soon(lambda: len(desk.puppet.launches) == 2)
    launches = desk.puppet.launches
    assert [(one.access, one.model, one.tools) for one in launches.values()] == [
        (Access(Level.READ_ONLY), None, False),
        (Access(Level.FULL), "large", False),
    ]
    for number, agent in enumerate(launches):
        with refused("not_found"):
            await desk.do.read(conductor, agent)
        with refused("disabled"):
            await desk.do.chats(Caller(agent))
        desk.puppet.finish(Caller(agent), f"result {number}")
    assert [(result.role, result.reply) for result in await running] == [
        ("reviewer", "result 0"),
        ("deployer", "result 1"),
    ]


async def test_eight_run_at_once_and_stopping_the_orchestrator_stops_them(desk, conductor):
    results = await desk.do.run_roles(conductor, [REVIEW] * 8, timeout=0)
    assert {result.outcome for result in results} == {"pending"}
    with refused("rate_limited", "At most 8"):
        await desk.do.run_roles(conductor, [REVIEW])
    await desk.do.stop(PERSON, conductor.chat)
    assert {desk.puppet.chats[agent].status for agent in desk.puppet.launches} == {Status.IDLE}
    assert (await desk.do.run_roles(conductor, [], [results[0].agent]))[0].outcome == "finished"


async def test_pending_agents_outlast_the_orchestrators_turn_unless_it_was_interrupted(desk, conductor):
    (result,) = await desk.do.run_roles(conductor, [REVIEW], timeout=0)
    desk.puppet.finish(conductor)
    assert (await desk.do.run_roles(conductor, [], [result.agent], 0.05))[0].outcome == "pending"
    desk.agent.host.interrupted(conductor.chat)
    await soon(lambda: desk.puppet.chats[result.agent].status is Status.IDLE)


async def test_only_an_orchestrator_runs_roles_and_a_narrow_one_may_start_another(desk, conductor):
    with refused("disabled"):
        await desk.do.run_roles(desk.puppet.add("plain"), [REVIEW])
    assert (await desk.do.start(conductor, Plan(text="go", orchestra=True))).orchestra


@pytest.mark.parametrize("ending", ["interrupted", "closed"])
async def test_role_agents_do_not_run_on_when_their_orchestrator_ends_in_its_own_harness(
    desk, conductor, ending
):
    running = asyncio.create_task(desk.do.run_roles(conductor, [REVIEW]))
    (agent,) = await soon(lambda: desk.puppet.launches)
    if ending == "closed":
        desk.puppet.change(conductor, status=Status.CLOSED)
    else:
        running.cancel()
    await soon(lambda: desk.puppet.chats[agent].status is Status.IDLE and running.done())


async def test_a_proposal_is_not_lost_when_its_start_is_interrupted(desk):
    proposal = await desk.do.propose(desk.puppet.add("proposer"), "the brief")
    starting = asyncio.create_task(desk.do.start_proposal(PERSON, proposal.id, None, None, None))
    await asyncio.sleep(0)
    starting.cancel()
    assert len(await soon(lambda: desk.puppet.launches)) == 1


async def test_the_person_is_told_when_a_role_agent_needs_input(desk, conductor):
    told = []
    desk.agent.approvals.arrived.listen(told.append)
    (result,) = await desk.do.run_roles(conductor, [Assignment("implementer", "edit")], timeout=0)
    assert desk.puppet.launches[result.agent].access == Access(Level.FULL)
    desk.puppet.change(Caller(result.agent), status=Status.NEEDS_INPUT)
    assert told == ["A chat that peerhail started needs input"]
