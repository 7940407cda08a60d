"""What waits for the person, as the console shows it in Chromium: approvals, tasks and proposals."""

from playwright.sync_api import expect

from tests.device_agent.console.pages import befriend
from tests.device_agent.console.programs import recording_program
from tests.integration.consoles import HOSTILE, console, expect_exact, tool_user  # noqa: F401
from tests.support.browser import browser, new_page  # noqa: F401
from tests.support.waiting import eventually

# ruff: noqa: F811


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


def test_a_request_notifies_the_desktop_with_no_console_open(new_device, tool_user):
    device = new_device("solo")
    runs = recording_program(device.folder, "osascript")
    device.env["PATH"] = f"{device.folder}:{device.env['PATH']}"
    device.start()
    device.listen("target")
    tool_user(device, "asker")("send_message", chat="target", text="private words")
    (run,) = eventually(runs)
    assert "asks for approval" in run[-1] and "private words" not in run[-1]
