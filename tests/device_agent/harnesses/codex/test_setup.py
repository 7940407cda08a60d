import pytest

from device_agent.errors import PeerhailError
from device_agent.harnesses.codex.setup import CodexIntegration
from device_agent.home import Home


@pytest.fixture
def shell(tmp_path):
    """Its `codex` leaves a file behind if it is ever run."""
    program = tmp_path / "bin/codex"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\n: > {tmp_path}/ran\nexit 1\n")
    program.chmod(0o755)
    return {"HOME": str(tmp_path), "PATH": str(program.parent)}


async def connect(tmp_path, shell, *, dry_run=False):
    return await CodexIntegration().connect(Home(tmp_path / "peerhail"), shell, dry_run=dry_run)


async def test_a_dry_run_runs_nothing_and_writes_nothing(tmp_path, shell):
    connection = await connect(tmp_path, shell, dry_run=True)
    assert ".codex/config.toml" in connection.changes[0]
    assert [path.name for path in tmp_path.iterdir()] == ["bin"]


async def test_broken_settings_are_named_and_left_alone(tmp_path, shell):
    config = tmp_path / ".codex/config.toml"
    config.parent.mkdir()
    config.write_text("model = \n")
    with pytest.raises(PeerhailError, match=r"config\.toml.*line 1"):
        await connect(tmp_path, shell)
    assert config.read_text() == "model = \n" and not (tmp_path / "ran").exists()


async def test_a_codex_that_does_not_start_is_an_error_with_a_next_step(tmp_path, shell):
    with pytest.raises(PeerhailError, match="doctor"):
        await connect(tmp_path, shell)


async def test_without_codex_there_is_nothing_to_connect(tmp_path, shell):
    shell["PATH"] = str(tmp_path)
    assert not CodexIntegration().found(shell)
    with pytest.raises(PeerhailError, match="not on the PATH"):
        await connect(tmp_path, shell)


async def test_disconnect_leaves_an_entry_that_is_another_devices(tmp_path, shell):
    config = tmp_path / ".codex/config.toml"
    config.parent.mkdir()
    config.write_text('[mcp_servers.peerhail]\ncommand = "python"\nargs = ["--home", "/another"]\n')
    settings = (await connect(tmp_path, shell, dry_run=True)).settings
    assert await CodexIntegration().disconnect(Home(tmp_path / "peerhail"), settings) == []
    assert not (tmp_path / "ran").exists()
