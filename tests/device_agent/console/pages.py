"""The console as a person finds their way around it."""

import subprocess

from playwright.sync_api import expect

from tests.support.devices import BIN


def befriend(host, other):
    """Two accounts on the first one's broker, which know each other as "api team" and "docs team"."""
    host.host()
    other.start()
    signup = [BIN / "peerhail-broker", "signup", "--data", host.home.broker]
    other.call("join", code=subprocess.check_output(signup, env=host.env, text=True, timeout=90))
    other.call("add_friend", name="api team", invite=host.call("invite_friend", name="docs team")["invite"])


class ConsolePage:
    def __init__(self, new_page, device, **options):
        self.url = device.call("console")["url"]
        self.page = page = new_page(**options)
        self.calls = []  # every frame that the page has sent
        self.requests = []
        page.on("websocket", lambda line: line.on("framesent", lambda frame: self.calls.append(frame)))
        page.on("request", lambda request: self.requests.append(request.url))
        page.goto(self.url)
        self.thread = page.get_by_role("region", name="Conversation")
        self.draft = page.get_by_role("textbox", name="Message")
        self.banner = page.locator("#banner")
        expect(page.locator("#app")).to_be_visible()

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def titles(self, device):
        return self.region(device).locator(".title")

    def open(self, title):
        self.page.locator(".place").filter(has=self.page.get_by_text(title, exact=True)).click()
        expect(self.page.get_by_role("heading", level=1)).to_have_text(title)

    def send(self, text):
        self.draft.fill(text)
        self.draft.press("Enter")

    def message(self, text):
        return self.thread.locator(".message", has_text=text)

    def card(self, title):
        return self.page.get_by_role("form", name=title)

    def press(self, button, within=None):
        (within or self.page).get_by_role("button", name=button, exact=True).click()
