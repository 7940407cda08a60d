"""The wheel, installed on its own outside the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.devices import BIN, command_of
from tests.support.ports import free_port

CHECKOUT = Path(__file__).parent.parent
PACKAGES = ("broker", "device_agent")
_INSTALL_S = 900

pytestmark = pytest.mark.timeout(_INSTALL_S)


def pip(python, *arguments):
    command = [python, "-m", "pip", "--quiet", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=_INSTALL_S)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """The bin folder of an empty virtual environment, from which a package index can be reached."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True, timeout=_INSTALL_S)
    probe = pip(folder / "bin/python", "index", "versions", "--retries", "1", "--timeout", "15", "hatchling")
    if probe.returncode:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"No package index answers: {probe.stderr.strip()[-200:]}")
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    built = pip(environment / "python", "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    assert built.returncode == 0, built.stderr
    (file,) = folder.glob("peerhail-*.whl")
    return file


@pytest.fixture
def installed_device(environment, wheel, new_device):
    done = pip(environment / "python", "install", "--no-compile", wheel)  # most of it is never imported
    assert done.returncode == 0, done.stderr

    def make(name):
        device = new_device(name)
        device.program = str(environment / "peerhail")
        device.env["PATH"] = device.env["PATH"].replace(str(BIN), str(environment))
        return device

    return make


def fetch_page(url):
    """Fetches a page and every file that it names or imports. Returns their names."""
    fetched, ahead = set(), [url.partition("#")[0]]
    while ahead:
        if (address := ahead.pop()) not in fetched:
            fetched.add(address)
            with build_opener(ProxyHandler({})).open(address, timeout=60) as answer:
                named = re.findall(r'"([\w./-]+\.(?:js|css|svg))"', answer.read().decode())
            ahead += [urljoin(address, name) for name in named]
    return {address.rpartition("/")[2] for address in fetched}


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(wheel):
    """The Claude Code plugin, the SQL migrations and both pages are among them."""
    sources = {
        str(file.relative_to(CHECKOUT))
        for package in PACKAGES
        for file in (CHECKOUT / package).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts and not file.name.startswith(".")
    }
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == sources
    assert {".js", ".sql", ".html", ".css"} <= {Path(name).suffix for name in shipped}


def test_an_installed_copy_pairs_delivers_and_serves_both_pages(installed_device, environment, wheel):
    desk, laptop = installed_device("desk"), installed_device("laptop")
    status = desk.json("up", "--name", "desk", "--listen", f"127.0.0.1:{free_port()}")
    assert all(str(CHECKOUT) not in " ".join(command_of(process)) for process in desk.processes())
    laptop.run("join", "--name", "laptop", stdin=desk.json("invite")["invite"])
    laptop.listen("shout", "--exec", "tr a-z A-Z")
    assert desk.json("send", "shout@laptop", "hello", "--wait")["reply"] == "HELLO"

    assert {"main.js", "views.js", "page.css"} <= fetch_page(f"{status['broker']['url']}/status")
    assert {"main.js", "thread.js", "base.css"} <= fetch_page(laptop.json("console")["url"])

    # Modules that are imported late must also find all that they need among the declared dependencies.
    with zipfile.ZipFile(wheel) as archive:
        files = [name for name in archive.namelist() if name.endswith(".py") and "__" not in name]
    modules = ", ".join(name.removesuffix(".py").replace("/", ".") for name in files)
    subprocess.run([environment / "python", "-I", "-c", f"import {modules}"], check=True, timeout=300)
