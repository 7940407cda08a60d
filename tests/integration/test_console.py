"""The console in Chromium, with real agents, a real broker and script chats."""

import json
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from device_agent.chats import labels
from device_agent.rpc import Connection
from tests.device_agent.console.pages import ConsolePage, befriend
from tests.device_agent.console.programs import recording_program
from tests.support.browser import browser, new_page  # noqa: F401
from tests.support.devices import PEERHAIL
from tests.support.waiting import eventually

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script> &amp; [a](javascript:1)'


@pytest.fixture
def console(new_page):  # noqa: F811
    return lambda device, **options: ConsolePage(new_page, device, **options)


@pytest.fixture
def tool_user():
    """Makes a chat with `peerhail mcp --as`, and returns a function that begins one of its tool calls."""

    def make(device, name):
        command = [PEERHAIL, "mcp", "--as", name]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = stack.enter_context(subprocess.Popen(command, env=device.env, cwd=device.folder, **pipes))
        stack.callback(process.kill)

        def write(method, params, **more):
            print(
                json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}), file=process.stdin
            )
            process.stdin.flush()

        def result():
            return next(one["result"] for one in map(json.loads, process.stdout) if "id" in one)

        def begin(tool, **arguments):
            write("tools/call", {"name": tool, "arguments": arguments}, id=next(ids))
            return lambda: result()["content"][0]["text"]

        ids = iter(range(1, 1000))
        client = {"name": "test", "version": "1"}
        write("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=0)
        result()
        write("notifications/initialized", {})
        return begin

    with ExitStack() as stack:
        yield make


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


def expect_exact(locator, text):
    """`to_have_text` would forgive changed whitespace."""
    expect(locator).to_have_js_property("textContent", text)


def test_a_send_is_approved_and_another_denied(solo, console, tool_user):
    target, call = solo.listen("target"), tool_user(solo, "asker")
    shown = console(solo)
    shown.open("target")
    outcome = call("send_message", chat="target", text=(text := "Two  spaces,\n\tand a tab."))
    card = shown.card("Send a message")
    expect_exact(card.locator("blockquote"), text)
    expect(card).to_contain_text("asker wants to message target@solo")
    expect(shown.page).to_have_title("(1) peerhail")
    assert target.texts == []
    shown.press("Approve")
    assert outcome().startswith("Message Sent")
    expect(shown.message("Two spaces").locator(".label")).to_have_text("From chat asker")
    expect(shown.message("Two spaces").locator(".state")).to_have_text("delivered")

    outcome = call("send_message", chat="target", text="Not this one.")
    expect(card).to_contain_text("Not this one.")
    shown.press("Deny")
    assert "not_approved" in outcome()
    expect(card).to_have_count(0)
    assert target.texts == [text]
    shown.open("asker")
    expect(shown.region("Sent by this chat").locator(".state")).to_have_text(["delivered"])
    expect(shown.region("Activity")).to_contain_text("Refused: The person said no")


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


def test_a_page_without_the_key_or_on_another_origin_gets_nothing(new_device, solo, new_page):  # noqa: F811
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


def test_the_address_on_a_browsers_command_line_opens_one_page_only(solo, new_page):  # noqa: F811
    launches = recording_program(solo.folder, "browser")
    solo.env["BROWSER"] = str(solo.folder / "browser")
    solo.run("console")
    ((address,),) = eventually(launches)
    page = new_page(address)
    expect(page.get_by_text("this device", exact=True)).to_be_visible()
    page.reload()
    expect(page.get_by_text("this device", exact=True)).to_be_visible()
    expect(new_page(address).get_by_role("alert")).to_contain_text("This page needs its key")


def test_a_held_message_shows_its_exact_text_and_enters_only_when_let_in(pair, console):
    desk, laptop = pair
    target = desk.listen("target")
    desk.call("set_policy", device="laptop", messages="hold")
    shown = console(desk)
    shown.open("target")
    laptop.call("send", address="target@desk", text=(text := f"Held:\n  {HOSTILE}"))
    expect_exact(shown.card("Held message").locator("blockquote"), text)
    expect(shown.message("Held:").locator(".state")).to_have_text("held")
    assert target.texts == []
    shown.press("Deliver")
    expect(shown.message("Held:").locator(".state")).to_have_text("delivered")
    assert eventually(lambda: target.texts) == [text]


def test_a_friends_task_shows_its_exact_text_and_can_be_declined(new_device, console):
    desk, other = new_device("desk"), new_device("other")
    befriend(desk, other)
    sender, receiver = console(other), console(desk)
    sender.open("api team")
    sender.send(text := f"A task:\n  {HOSTILE}")
    card = receiver.card("Friend's task")
    expect_exact(card.locator("blockquote"), text)
    expect(card).to_contain_text("docs team")
    expect(card.get_by_label("Access")).to_have_value("read-only")
    expect(sender.message("A task:").locator(".state")).to_have_text("held")
    card.get_by_label("Project").fill(str(desk.folder))
    receiver.press("Run")
    expect(card.get_by_role("alert")).to_contain_text("No harness is connected")
    receiver.press("Decline")
    expect(sender.message("A task:").locator(".state")).to_have_text("declined")


def test_a_proposal_keeps_its_edits_when_it_cannot_start_and_can_be_dismissed(solo, console, tool_user):
    call = tool_user(solo, "planner")
    shown = console(solo)
    call("propose_orchestra", brief=HOSTILE)()
    card = shown.card("Orchestra proposal")
    expect_exact(card.locator("blockquote"), HOSTILE)
    shown.press("Edit")
    expect(card.get_by_label("Brief")).to_have_value(HOSTILE)
    card.get_by_label("Brief").fill("Edited.")
    shown.press("Start")
    expect(card.get_by_role("alert")).to_contain_text("No harness is connected")
    expect(card.get_by_label("Brief")).to_have_value("Edited.")
    shown.press("Dismiss")
    expect(card).to_have_count(0)
    assert solo.call("orchestra")["proposals"] == []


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


def test_a_card_that_has_just_moved_takes_no_click(solo, console, tool_user):
    target, call = solo.listen("target"), tool_user(solo, "asker")
    shown = console(solo)
    cards = shown.card("Send a message")
    for count, text in enumerate(("first", "second"), 1):
        call("send_message", chat="target", text=text)
        expect(cards).to_have_count(count)
    approve = cards.first.get_by_role("button", name="Approve")
    expect(shown.page.locator("[data-settling]")).to_have_count(0)  # no real timer outlives the real clock
    box = approve.bounding_box()
    shown.page.clock.install(time=0)
    shown.page.clock.pause_at(3600)
    for _ in range(2):
        shown.page.mouse.click(box["x"] + 5, box["y"] + 5)
        expect(cards.locator("blockquote")).to_have_text(["second"])
    assert eventually(lambda: target.texts) == ["first"]
    assert sum('"approve"' in frame for frame in shown.calls) == 1
    shown.page.clock.resume()
    shown.press("Approve")
    eventually(lambda: target.texts == ["first", "second"])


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


def test_a_request_notifies_the_desktop_with_no_console_open(new_device, tool_user):
    device = new_device("solo")
    runs = recording_program(device.folder, "osascript")
    device.env["PATH"] = f"{device.folder}:{device.env['PATH']}"
    device.start()
    device.listen("target")
    tool_user(device, "asker")("send_message", chat="target", text="private words")
    (run,) = eventually(runs)
    assert "asks for approval" in run[-1] and "private words" not in run[-1]
