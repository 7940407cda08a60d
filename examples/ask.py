"""A chat written in Python, and three questions to it at once. Run `peerhail up` first."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from device_agent import Client

WORDS = ["peer", "hail", "broker"]


def answer() -> None:
    with Client().listen("mirror", answers=True, access="read-only") as chat:
        print("ready", flush=True)
        for message in islice(chat, len(WORDS)):
            chat.reply(message["text"][::-1])


def ask() -> None:
    with Client() as client, ThreadPoolExecutor() as threads:
        for report in threads.map(lambda word: client.send("mirror", word, wait=True, timeout=60), WORDS):
            print(f"{report['text']} -> {report['reply']} ({report['state']})")


if sys.argv[1:] == ["answer"]:
    answer()
else:
    # A process that listens is that chat in all that it does, so the person asks from another.
    with subprocess.Popen([sys.executable, __file__, "answer"], stdout=subprocess.PIPE) as mirror:
        if not (mirror.stdout and mirror.stdout.readline()):
            sys.exit(1)
        ask()
