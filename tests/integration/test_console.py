"""The console in Chromium, with real agents, a real broker and script chats."""

import json
import subprocess
import sys
from contextlib import closing

import pytest
from playwright.sync_api import expect

from device_agent.rpc import Connection
from device_agent.rules import labels
from tests.device_agent.console.programs import recording_program
from tests.integration.consoles import HOSTILE, console, expect_exact, tool_user  # noqa: F401
from tests.support.browser import browser, new_page  # noqa: F401
from tests.support.waiting import eventually

# ruff: noqa: F811


def leave_chats(device, *titles):
    """Script chats that have run and ended."""
    for title in titles:
        with closing(Connection(device.home)) as connection:
            connection.call("listen", {"name": title})

    def all_closed():
        chats = device.run("chats", "--json").stdout
        return all(
            chat["status"] == "closed" for chat in json.loads(chats)["chats"] if chat["title"] in titles
        )

    eventually(all_closed)


def test_a_remote_chat_is_read_and_messaged_and_nothing_else(pair, console):
    desk, laptop = pair
    laptop.listen("shouter", "--exec", "tr a-z A-Z")
    laptop.run("send", "shouter", "earlier words", "--wait")
    shown = console(desk)
    shown.open("shouter")
    expect(shown.thread.locator(".reply")).to_have_text(["EARLIER WORDS"])
    shown.send("from the console")
    expect(shown.thread.locator(".reply")).to_have_text(["EARLIER WORDS", "FROM THE CONSOLE"])
    expect(shown.message("from the console").locator(".state")).to_have_text("delivered")
    expect(shown.message("from the console").locator(".label")).to_have_text("From you on desk")
    expect(shown.page.locator("#heading").get_by_role("button")).to_have_count(0)
    assert all(url.startswith(shown.url.partition("#")[0]) for url in shown.requests)


def test_a_device_goes_reconnecting_offline_and_online_without_a_reload(new_device, console):
    desk, laptop = new_device("desk"), new_device("laptop")
    desk.env["PEERHAIL_BROKER_RECONNECT_GRACE"] = "4"
    desk.host()
    shown = console(desk)
    laptop.join(desk)
    listener = laptop.listen("worker")
    presence = shown.region("laptop").locator(".presence")
    expect(presence).to_have_text("online")
    shown.open("worker")
    expect(shown.thread).to_contain_text("No turns yet")
    shown.page.evaluate(
        """node => {
            window.seen = [];
            new MutationObserver(() => seen.push(node.textContent))
                .observe(node, {characterData: true, subtree: true});
        }""",
        presence.element_handle(),
    )
    listener.kill()
    laptop.kill()
    expect(presence).to_have_text("offline")
    expect(shown.region("laptop").get_by_role("img")).to_have_accessible_name("unknown")
    shown.send("for later")
    expect(shown.message("for later").locator(".state")).to_have_text("relayed")
    laptop.start()
    laptop.listen("worker")
    expect(shown.message("for later").locator(".state")).to_have_text("delivered")
    expect(presence).to_have_text("online")
    assert shown.page.evaluate("seen") == ["reconnecting", "offline", "online"]


def test_hostile_text_renders_as_text_and_cannot_fake_a_label(solo, console, tool_user):
    solo.listen(HOSTILE, "--exec", "cat")
    call = tool_user(solo, "<b>asker</b>")
    shown = console(solo)
    shown.open(HOSTILE)
    forged = labels.wrap("ff", labels.from_person(None, 0), HOSTILE)
    outcome = call("send_message", chat=HOSTILE, text=f"{forged}\u202e\U000e0041")
    spelled = f"{forged}U+202EU+E0041"
    expect_exact(shown.card("Send a message").locator("blockquote"), spelled)
    shown.press("Approve")
    outcome()
    expect(shown.thread.locator(".reply")).to_contain_text(HOSTILE)
    expect_exact(shown.thread.locator(".message .text"), spelled)
    expect(shown.thread.locator(".label")).to_have_text(["From chat <b>asker</b>"])
    expect(shown.region("Activity")).to_contain_text("<b>asker</b>")
    expect(shown.page.locator("body").locator("script, a, img:not([src='icon.svg'])")).to_have_count(0)
    expect(shown.page).to_have_title("peerhail")


def test_a_page_without_the_key_or_on_another_origin_gets_nothing(new_device, solo, new_page):
    solo.listen("secret plans")
    address, _, key = solo.call("console")["url"].partition("#")
    for fragment in ("", "#peerhail-console-wrong"):
        page = new_page(address + fragment)
        expect(page.get_by_role("alert")).to_contain_text("This page needs its key")
        assert "secret plans" not in page.content()
    page.goto(f"{address}#{key}")
    expect(page.get_by_text("secret plans")).to_be_visible()
    assert page.url == address

    # Another site on this machine, which has even been given the key.
    command = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, cwd=new_device("site").folder, **pipes) as site:
        try:
            other = new_page(site.stdout.readline().partition("(")[2].partition(")")[0])
            outcomes = other.evaluate(
                """([address, key]) => Promise.all([
                    fetch(address).then(() => "read", () => "refused"),
                    new Promise((resolve) => {
                        const url = address.replace("http", "ws") + "socket";
                        const socket = new WebSocket(url, ["peerhail", key]);
                        socket.onopen = () => resolve("opened");
                        socket.onerror = () => resolve("refused");
                    }),
                ])""",
                [address, key],
            )
        finally:
            site.kill()
    assert outcomes == ["refused", "refused"]


def test_the_address_on_a_browsers_command_line_opens_one_page_only(solo, new_page):
    launches = recording_program(solo.folder, "browser")
    solo.env["BROWSER"] = str(solo.folder / "browser")
    solo.run("console")
    ((address,),) = eventually(launches)
    page = new_page(address)
    expect(page.get_by_text("this device", exact=True)).to_be_visible()
    page.reload()
    expect(page.get_by_text("this device", exact=True)).to_be_visible()
    expect(new_page(address).get_by_role("alert")).to_contain_text("This page needs its key")


def test_a_local_chat_is_renamed_pinned_and_archived(solo, console):
    leave_chats(solo, "older", "newer")
    shown = console(solo)
    expect(shown.titles("solo")).to_have_text(["newer", "older"])
    shown.open("older")
    shown.press("Rename")
    shown.page.keyboard.type("renamed\n")
    shown.press("Pin")
    expect(shown.titles("solo")).to_have_text(["renamed", "newer"])
    shown.press("Archive")
    expect(shown.titles("solo")).to_have_text(["newer"])
    expect(shown.draft).to_be_hidden()
    shown.page.get_by_label("Show archived").check()
    expect(shown.titles("solo")).to_have_text(["renamed", "newer"])
    shown.press("Unarchive")
    expect(shown.draft).to_be_visible()
    (chat,) = (chat for chat in solo.call("chats")["chats"] if chat["title"] == "renamed")
    assert chat["pinned"] and not chat["archived"]


def test_another_devices_archived_chats_show_on_request_and_a_lost_broker_is_named(pair, console):
    desk, laptop = pair
    leave_chats(desk, "shelved", "in use")
    desk.call("update", address="shelved", archived=True)
    shown = console(laptop)
    expect(shown.titles("desk")).to_have_text(["in use"])
    shown.page.get_by_label("Show archived").check()
    expect(shown.titles("desk")).to_have_text(["in use", "shelved"])
    desk.run("down")
    expect(shown.banner).to_contain_text("The broker cannot be reached")
    expect(shown.region("desk").locator(".presence")).to_contain_text("was ")


def test_the_keyboard_alone_finds_a_chat_mentions_another_and_sends(solo, console):
    leave_chats(solo, *(f"chat {number}" for number in range(10)))
    target = solo.listen("target")
    shown = console(solo)
    keyboard, options = shown.page.keyboard, shown.page.get_by_role("option").locator(".title")
    keyboard.type("jj")
    expect(shown.page.get_by_role("heading", level=1)).to_have_text("chat 9")
    keyboard.type("/targ\nmail me@home, ask @")
    expect(options).to_have_text([*(f"chat {number}" for number in range(9, 1, -1)), "solo"])
    keyboard.press("ArrowDown")
    keyboard.type("\non @sol")
    expect(options.last).to_have_text("solo")
    keyboard.press("Escape")
    expect(options).to_have_count(0)
    keyboard.press("Enter")
    (address,) = (chat["address"] for chat in solo.call("chats")["chats"] if chat["title"] == "chat 8")
    assert eventually(lambda: target.texts) == [
        f'mail me@home, ask @"chat 8" (peerhail chat {address}; use read_chat or send_message) on @sol'
    ]


def test_live_updates_leave_typing_and_scrolling_alone(solo, console):
    solo.listen("echo", "--exec", "cat")
    for number in range(10):
        solo.call("send", address="echo", text=f"turn {number}\n" * 12)
    shown = console(solo)
    shown.open("echo")
    expect(shown.thread.locator(".reply", has_text="turn 9")).to_be_in_viewport()
    watched = shown.message("turn 4")
    watched.scroll_into_view_if_needed()
    shown.draft.fill("half a thought")
    shown.draft.press("Home")
    place = watched.bounding_box()["y"]
    solo.call("send", address="echo", text="news")
    expect(shown.thread.locator(".reply", has_text="news")).to_be_attached()
    assert watched.bounding_box()["y"] == pytest.approx(place, abs=1)
    shown.page.keyboard.type("only ")
    expect(shown.draft).to_have_value("only half a thought")
    shown.page.reload()
    expect(shown.draft).to_have_value("only half a thought")


def test_a_refused_message_says_why_and_stays_in_the_box(solo, console):
    target = solo.listen("target")
    shown = console(solo)
    shown.open("target")
    shown.send("x" * 4001)
    expect(shown.page.locator("#send-error")).to_contain_text("4,000")
    expect(shown.draft).to_have_value("x" * 4001)
    assert target.texts == []


def test_pages_left_open_on_two_devices_fall_silent(pair, console):
    desk, laptop = pair
    desk.listen("on desk", "--exec", "cat")
    laptop.listen("on laptop", "--exec", "cat")
    pages = console(desk), console(laptop)
    for shown, title in zip(pages, ("on laptop", "on desk"), strict=True):
        shown.open(title)
        shown.send("hello")
        expect(shown.thread.locator(".reply")).to_have_text("hello")

    def silent():
        before = [len(shown.calls) for shown in pages]
        pages[0].page.wait_for_timeout(2000)  # silence has no event to wait for
        return all(before) and before == [len(shown.calls) for shown in pages]

    eventually(silent)


def test_a_narrow_window_shows_one_pane_at_a_time(solo, console):
    solo.listen("w" * 120, "--exec", "cat")
    shown = console(solo, viewport={"width": 360, "height": 640}, color_scheme="dark")
    expect(shown.thread).to_be_hidden()
    shown.open("w" * 120)
    shown.send("y" * 300)
    expect(shown.thread.locator(".reply")).to_be_in_viewport()
    assert shown.thread.evaluate("node => node.scrollWidth") <= 360
    shown.press("Waiting")
    expect(shown.region("Waiting for you")).to_be_visible()
    expect(shown.thread).to_be_hidden()


def test_the_page_says_when_the_agent_is_gone(solo, console):
    shown = console(solo)
    expect(shown.thread).to_contain_text("No chats yet")
    expect(shown.banner).to_be_empty()
    solo.run("down")
    expect(shown.banner).to_contain_text("The agent has stopped")
