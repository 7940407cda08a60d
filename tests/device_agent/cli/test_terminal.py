"""What the command does when a person is at a terminal."""

import pytest

from tests.support.ports import free_port
from tests.support.waiting import eventually

REDIS = ("redis-server", "valkey-server")


def test_up_offers_to_join_and_both_ends_show_one_fingerprint(bare_device, terminal):
    desk, laptop = bare_device("desk", *REDIS), bare_device("laptop")
    desk.host()
    inviting = terminal(desk, "invite")
    invite = inviting.shows(r"(peerhail-invite-\w+)\s")[1]

    joining = terminal(laptop, "up", "--name", "laptop")
    joining.shows("CREATE/join")
    joining.type("j\n")
    joining.shows("Paste the invite")
    # Longer than a terminal's line, and broken as a mail program would break it.
    joining.type(f"{' ' * 4090}'{invite[:50]}\r\n> {invite[50:]}x\x7f'\n")

    assert joining.finish() == inviting.finish() == 0
    fingerprint = joining.shows(r"Fingerprint +(.+?)\r")[1]
    assert fingerprint in inviting.text and "Paired with laptop" in inviting.text
    assert invite[50:] not in joining.text


def test_ctrl_c_at_a_prompt_ends_quietly_and_starts_nothing(bare_device, terminal):
    device = bare_device("new")
    joining = terminal(device, "join")
    joining.shows("Paste")
    joining.type("\x03")
    assert joining.finish() == 130
    assert device.json("down") == {"stopped": False}


def test_without_redis_up_runs_for_local_work_and_names_the_command(bare_device):
    device = bare_device("plain")
    done = device.run("up", "--name", "plain")
    assert "peerhail-broker setup" in done.stderr
    status = device.json("status")
    assert (status["account"], status["device"]["name"]) == (None, "plain")


def test_up_offers_to_install_redis_and_to_connect_what_it_finds(bare_device, terminal, tmp_path):
    device, spare = bare_device("plain"), bare_device("spare", *REDIS)
    programs = device.folder / "bin"
    scripts = {"brew": f"/bin/cp -P {spare.folder}/bin/* {programs}", "own-agent": "exit 1"}
    for name, body in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)
    device.home.create()
    with open(device.home.config, "w") as config:
        config.write('[acp.own]\ncommand = ["own-agent"]\n')

    up = terminal(device, "up", "--listen", f"127.0.0.1:{free_port()}")
    up.shows("brew install redis(?s:.*)Go ahead")
    up.type("y\n")
    up.shows("peerhail-recovery-(?s:.*)Connect own")
    up.type("n\n")
    assert up.finish() == 0
    status = device.json("status")
    assert (status["link"], status["harnesses"]) == ("online", [])


def test_revoking_asks_first_and_offers_the_devices_that_were_added(pair, new_device, terminal):
    desk, laptop = pair
    new_device("phone").join(laptop)
    eventually(lambda: len(desk.call("devices")["devices"]) == 3)

    declined = terminal(desk, "devices", "revoke", "laptop")
    declined.type("\n")
    assert declined.finish() == 3 and len(desk.call("devices")["devices"]) == 3

    agreed = terminal(desk, "devices", "revoke", "laptop")
    agreed.type("yes\n")
    agreed.shows("Revoke phone too")
    agreed.type("y\n")
    assert agreed.finish() == 0 and len(desk.call("devices")["devices"]) == 1


@pytest.mark.parametrize(
    "words", [("chats",), ("read", "{id}"), ("messages",), ("activity",), ("wait", "{id}")]
)
def test_a_chats_text_cannot_act_on_the_terminal_or_pass_as_markup(solo, terminal, words):
    hostile = "[blink]a[/b]:fire:\x1b]0;t\x07\x9b2J\u202e"
    id = solo.listen(hostile, "--exec", "cat").events[0]["chat"]["id"]
    assert solo.json("send", id, hostile, "--wait")["reply"] == hostile

    shown = terminal(solo, *(word.format(id=id) for word in words))
    assert shown.finish() == 0
    assert "[blink]a[/b]:fire:" in shown.text
    assert not set(shown.text) & set("\x1b\x07\x9b\u202e")


def test_tables_have_colour_unless_it_is_switched_off(solo, terminal):
    solo.listen("sink")
    coloured, plain = terminal(solo, "chats"), terminal(solo, "chats", NO_COLOR="1")
    assert coloured.finish() == plain.finish() == 0
    assert "\x1b[32midle" in coloured.raw and "\x1b[32m" not in plain.raw and "idle" in plain.raw


@pytest.mark.parametrize(("columns", "is_table"), [(60, False), (140, True)])
def test_a_table_that_does_not_fit_becomes_a_list_with_its_titles_whole(solo, terminal, columns, is_table):
    title = "Write the two migrations for the orders table"
    chat = solo.listen(title).events[0]["chat"]
    shown = terminal(solo, "chats", columns=columns)
    assert shown.finish() == 0
    assert f"{title}@solo" in shown.text and chat["id"] in shown.text
    assert ("STATUS" in shown.text) == is_table


def test_ctrl_c_during_a_wait_says_how_to_resume_it(solo, terminal):
    solo.listen("slow", "--exec", "until [ -e go ]; do sleep 0.05; done; echo done")
    waiting = terminal(solo, "send", "slow", "hi", "--wait")
    waiting.shows("Waiting for the reply")
    eventually(lambda: solo.call("chats")["chats"][0]["status"] == "busy")
    waiting.type("\x03")
    assert waiting.finish() == 130
    (solo.folder / "go").touch()
    assert solo.run(*waiting.shows(r"`peerhail (messages .*?)`")[1].split()).stdout == "done\n"
