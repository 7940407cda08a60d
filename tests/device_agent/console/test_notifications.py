import asyncio

import pytest

from device_agent.approvals.notifications import Notifications
from device_agent.concurrency import Background
from device_agent.config import Config
from tests.device_agent.console.programs import recording_program
from tests.support.waiting import soon


@pytest.fixture
async def desktop(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    background = Background()

    async def settled():
        await soon(lambda: not background)

    yield Notifications(Config(tmp_path / "config.toml"), background, quiet_s=0.01).announce, settled
    await background.close()


@pytest.mark.parametrize("name", ["notify-send", "osascript"])
async def test_the_text_is_one_last_argument_and_never_script(desktop, tmp_path, name):
    announce, settled = desktop
    runs = recording_program(tmp_path, name)
    announce(text := '--help" & (do shell script "id") & "$(id)')
    await settled()
    ((*options, last),) = runs()
    assert last.startswith(text)
    assert "--" in options and not any("id" in option for option in options)


async def test_a_burst_is_gathered_into_one_more_notification(desktop, tmp_path):
    announce, settled = desktop
    runs = recording_program(tmp_path, "notify-send")
    for number in range(20):
        announce(f"Request {number}")
        await asyncio.sleep(0)
    await settled()
    assert [run[-1].partition(".")[0] for run in runs()] == ["Request 0", "Request 19 (and 18 more)"]


async def test_the_config_switches_them_off(desktop, tmp_path):
    announce, settled = desktop
    runs = recording_program(tmp_path, "notify-send")
    (tmp_path / "config.toml").write_text("notifications.enabled = false")
    announce("A request")
    await settled()
    assert runs() == []


async def test_a_missing_or_broken_notifier_harms_nothing(desktop, tmp_path, caplog):
    announce, settled = desktop
    announce("With none")
    await settled()
    assert not caplog.records
    (tmp_path / "notify-send").touch(0o755)
    (tmp_path / "notify-send").write_text("#!/no/such/shell\n")
    announce("With a broken one")
    await settled()
    assert [record.levelname for record in caplog.records] == ["WARNING"]
