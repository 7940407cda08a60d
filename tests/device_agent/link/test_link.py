import asyncio

from tests.support.waiting import soon


async def test_a_stop_that_is_interrupted_leaves_one_link_that_the_next_stop_ends(desk, laptop):
    link = laptop.agent.link
    stopping = asyncio.create_task(link.stop())
    await asyncio.sleep(0)
    stopping.cancel()
    old = link.session
    await soon(lambda: link.session not in (None, old))
    await link.stop()
    assert link.session is None
