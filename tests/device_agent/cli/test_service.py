"""`peerhail service`, against stand-ins for the service managers that only note how they were called."""

import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from device_agent.cli.commands.service import Launchd, Systemd
from device_agent.home import Home
from tests.support.waiting import eventually

AWKWARD = "José 100%h $HOME ${x}"


def give_managers(device):
    for name in ("systemctl", "launchctl"):
        program = device.folder / "bin" / name
        program.write_text('#!/bin/sh\necho "$@" >> "$HOME/calls"\n')
        program.chmod(0o755)


def test_install_hands_the_agent_to_the_service_manager_and_uninstall_undoes_it(bare_device):
    device = bare_device("plain")
    give_managers(device)
    device.start()
    file = Path(device.json("service", "install")["file"])
    assert file.is_relative_to(device.folder) and device.json("service")["installed"]
    assert device.json("down") == {"stopped": False}
    assert file.name in (device.folder / "calls").read_text().splitlines()[-1]
    for _ in range(2):
        assert not device.json("service", "uninstall")["installed"] and not file.exists()


def test_with_no_service_manager_nothing_is_stopped_or_written(bare_device):
    device = bare_device("plain")
    device.start()
    assert device.json("service", "install", check=False)["error"]["code"] == "service_failed"
    assert device.json("status") and not device.json("service")["installed"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_reads_awkward_paths_as_they_were_meant(tmp_path, monkeypatch):
    python = tmp_path / AWKWARD / "python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    home = Home(tmp_path / f'{AWKWARD} "quoted" \\n')
    unit = tmp_path / "peerhail.service"
    unit.write_bytes(Systemd(home).definition())

    def verify(**variables):
        env = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "LANG": "C.UTF-8", **variables}
        command = [shutil.which("systemd-analyze"), "--user", "--man=no", "--generators=no", "verify", unit]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    checked = verify()
    assert checked.returncode == 0 and unit.name not in checked.stderr, checked.stderr
    assert f"Environment: PEERHAIL_HOME={home.path}\n" in verify(SYSTEMD_LOG_LEVEL="debug").stdout


def test_the_launchd_agents_command_runs_an_agent_and_creates_no_account(bare_device):
    device = bare_device(AWKWARD)
    job = plistlib.loads(Launchd(device.home).definition())
    assert job["EnvironmentVariables"]["PEERHAIL_HOME"] == device.home.path
    with subprocess.Popen(job["ProgramArguments"], env=device.env, stdout=subprocess.DEVNULL) as agent:
        try:
            status = eventually(
                lambda: device.json("status", check=False).get("pid") and device.json("status")
            )
            assert (status["pid"], status["account"]) == (agent.pid, None)
            device.run("down")
            assert agent.wait(60) == 0
        finally:
            agent.kill()
