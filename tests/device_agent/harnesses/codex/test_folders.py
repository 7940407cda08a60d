import asyncio
import shutil

from device_agent.harnesses.codex.folders import FolderWatch


async def test_a_folder_is_followed_from_before_it_exists_and_after_it_is_made_again(tmp_path):
    folder = tmp_path / "home" / "control"
    seen = asyncio.Queue()
    watch = FolderWatch(folder, lambda: seen.put_nowait({path.name for path in folder.iterdir()}))

    async def appears(name):
        (folder / name).touch()
        async with asyncio.timeout(30):
            while name not in await seen.get():
                pass

    try:
        for _ in range(2):
            folder.mkdir(parents=True)
            await appears("first")
            await appears("second")
            shutil.rmtree(folder.parent)
    finally:
        watch.close()
