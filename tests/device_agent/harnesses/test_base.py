import subprocess
import sys
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from device_agent.harnesses.base import Chat, Harness
from device_agent.model import Status
from tests.support.agents import refused

CHAT = Chat(id="one", harness="bare", title="One", status=Status.IDLE, last_activity=0)


class Bare(Harness):
    """Only what no adapter can leave out."""

    open = close = nearest = identify = None


@pytest.mark.parametrize(
    ("method", "arguments"), [("stop", [CHAT]), ("start", [None]), ("update", [CHAT]), ("attend", [None, {}])]
)
async def test_what_an_adapter_leaves_out_is_refused_by_name(method, arguments):
    with refused("unsupported", "A bare chat"):
        await getattr(Bare(None, "bare"), method)(*arguments)


async def test_an_adapter_that_takes_no_mail_refuses_it_and_claims_to_know_nothing():
    whys = []
    await Bare(None, "bare").deliver(CHAT, SimpleNamespace(refused=whys.append))
    assert [why.code for why in whys] == ["unsupported"]
    assert await Bare(None, "bare").shows(CHAT, "message") is None


async def test_a_transcript_that_the_adapter_does_not_look_at_never_passes_for_seen():
    assert (await Bare(None, "bare").past(CHAT)).whole
    assert not (await Bare(None, "bare").past(replace(CHAT, revision=1))).whole


def test_the_catalog_imports_only_the_adapter_that_is_asked_for():
    code = (
        "import sys; from device_agent import config; from device_agent.harnesses import catalog;"
        "catalog.integration('claude', config.Settings()); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "harnesses.claude_code" in loaded
    assert "harnesses.codex" not in loaded and "harnesses.acp" not in loaded
