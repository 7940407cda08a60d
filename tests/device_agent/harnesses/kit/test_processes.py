import asyncio
import time

import uvloop

from device_agent.harnesses.kit import processes

ENVIRON = {"PATH": "/usr/bin:/bin"}


def test_a_program_gets_its_input_whole():
    text = "é\n" * 100_000 + "end"
    assert uvloop.run(processes.run(["cat"], ENVIRON, stdin=text)) == text


def test_a_program_may_end_before_a_busy_agent_looks_at_it_again():
    async def run():
        running = asyncio.create_task(processes.run(["echo", "done"], ENVIRON, stdin="unread"))
        while not running.done():
            time.sleep(0.02)
            await asyncio.sleep(0)
        return running.result()

    assert uvloop.run(run()) == "done"
