import shutil
import subprocess
from functools import partial

from device_agent.harnesses.kit import watching
from tests.support.waiting import soon


async def test_the_end_of_a_process_is_told_also_when_it_came_first(monkeypatch):
    monkeypatch.delattr("os.pidfd_open", raising=False)  # as in conda's Python
    told = []
    with subprocess.Popen(["sleep", "60"]) as process:
        watching.on_exit(process.pid, lambda: told.append("killed"))
        watching.on_exit(process.pid, lambda: told.append("cancelled"))()
        process.kill()
    watching.on_exit(process.pid, lambda: told.append("gone"))
    await soon(lambda: len(told) == 2)
    assert sorted(told) == ["gone", "killed"]


async def test_a_file_is_followed_from_before_it_exists_and_through_its_removal(tmp_path):
    file = tmp_path / "a" / "b" / "file"
    seen = []
    unwatch = watching.follow(file, lambda: seen.append(file.read_text() if file.exists() else None))
    for _ in range(2):
        file.parent.mkdir(parents=True)
        file.write_text("made")
        await soon(lambda: seen[-1:] == ["made"])
        file.write_text("changed")
        await soon(lambda: seen[-1] == "changed")
        shutil.rmtree(tmp_path / "a")
        await soon(lambda: seen[-1] is None)
    unwatch()


async def test_a_folder_that_is_made_again_at_once_is_still_followed(tmp_path):
    folder = tmp_path / "home" / "control"
    seen = set()
    unwatch = watching.follow(folder, lambda: seen.update(path.name for path in folder.glob("*")))
    for names in ("ab", "cd"):
        folder.mkdir(parents=True)
        for name in names:
            (folder / name).touch()
            await soon(partial(seen.__contains__, name))
        shutil.rmtree(folder.parent)
    unwatch()
