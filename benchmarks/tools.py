"""Installs everything that is measured under .tools/. Nothing is run here: that is for the sandbox."""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
FOLDER = CHECKOUT / ".tools" / "bench"
HOMES_PREFIX = "homes-"
OURS = FOLDER / "venv" / "bin"
THEIRS = CHECKOUT / ".tools" / "peers" / "venv" / "bin"
UNPACKED = CHECKOUT / ".tools" / "peers" / "debian"
NATS = UNPACKED / "usr" / "sbin" / "nats-server"
MOSQUITTO = UNPACKED / "usr" / "sbin" / "mosquitto"

# A side whose name starts with one of these is a peer's.
PEERS = ("hcom", "puenteo", "NATS")
PINNED = {"hcom": "0.7.31", "puenteo": "0.13.0"}

# Debian 13, the first with NATS 2.10, which brought `sync_interval: always`.
_NATS_SUITE = "trixie"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def install(*, peers):
    FOLDER.mkdir(parents=True, exist_ok=True)
    for left in FOLDER.glob(f"{HOMES_PREFIX}*"):  # by a run that was killed
        shutil.rmtree(left)
    _install_ours()
    if peers:
        _install_once(THEIRS, [f"{name}=={version}" for name, version in PINNED.items()])
        if not NATS.exists():
            _unpack_nats()
        if not MOSQUITTO.exists():
            _unpack_mosquitto()


def _run(*command, cwd=None):
    if not shutil.which(command[0]):
        sys.exit(f"{command[0]} is missing. The peers need Debian; --no-peers runs without them.")
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)
    if done.returncode:
        sys.exit(f"`{' '.join(map(str, command))}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _pip(programs, *arguments):
    _run(sys.executable, "-m", "pip", "--python", programs / "python", "install", *arguments)


def _install_once(programs, requirements):
    """Without pip and setuptools in the environment, whose start-up hook would slow every Python in it."""
    stamp, wanted = programs.parent / "requirements", "\n".join(requirements)
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing into {programs.parent}", file=sys.stderr)
        _run(sys.executable, "-m", "venv", "--clear", "--without-pip", programs.parent)
        _pip(programs, *requirements)
        stamp.write_text(wanted)


def _install_ours():
    """From a wheel, as a user has it. pip compiles the bytecode."""
    _install_once(OURS, tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"])
    with tempfile.TemporaryDirectory() as folder:
        _run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=CHECKOUT)
        _pip(OURS, "--no-index", "--no-deps", "--force-reinstall", *Path(folder).glob("*.whl"))


def _unpack(folder):
    for package in Path(folder).glob("*.deb"):
        _run("dpkg", "--extract", package, UNPACKED)
        name, version = _run("dpkg-deb", "--show", package).split()
        (UNPACKED / f"{name}.version").write_text(version)


def _unpack_nats():
    """From the machine's own Debian mirror, through lists that the machine's apt never sees."""
    mirrors = _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        sys.exit("apt knows no Debian mirror. Run `apt-get update`, or use --no-peers.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lists", "partial").mkdir(parents=True)
        Path(folder, "sources.list").write_text(
            f"deb [signed-by={_KEYRING}] {mirrors[0]} {_NATS_SUITE} main\n"
        )
        private = [
            f"-oDir::Etc::SourceList={folder}/sources.list",
            "-oDir::Etc::SourceParts=-",
            f"-oDir::State::Lists={folder}/lists",
            f"-oDir::Cache={folder}",
        ]
        _run("apt-get", *private, "update")
        _run("apt-get", *private, "download", "nats-server", cwd=folder)
        _unpack(folder)


def _unpack_mosquitto():
    """With the libraries that the machine lacks. Installing it would start a service."""
    plan = _run("apt-get", "install", "--simulate", "--no-install-recommends", "mosquitto").splitlines()
    lacking = {line.split()[1] for line in plan if line.startswith("Inst lib")}
    with tempfile.TemporaryDirectory() as folder:
        _run("apt-get", "download", "mosquitto", *lacking, cwd=folder)
        _unpack(folder)
