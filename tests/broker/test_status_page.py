"""The status page in Chromium, against a real broker and real devices."""

import asyncio
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from broker.defaults import ACCOUNTS_A_PAGE
from tests.support.brokers import OPERATOR_TOKEN, Broker, RawDevice
from tests.support.browser import browser, new_page  # noqa: F401
from tests.support.devices import Device
from tests.support.waiting import eventually

# ruff: noqa: F811

HOSTILE_NAME = "<img src=x onerror=alert(1)><b>&amp;</b>"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture(scope="module")
def devices(broker, tmp_path_factory):
    """A desk and a laptop in one account, and a device with a hostile name in another."""
    desk, laptop, other = all_three = [
        Device(tmp_path_factory.mktemp("device"), name) for name in ("desk", "laptop", HOSTILE_NAME)
    ]
    try:
        for founder in (desk, other):
            founder.start()
            founder.call("join", code=broker.signup_code().text())
        laptop.join(desk)
        yield all_three
    finally:
        for device in all_three:
            device.close()


@pytest.fixture
def admin(devices):
    return devices[0].json("admin-token")


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_text(name, exact=True))


def tile(page, name):
    return page.get_by_role("region", name=name)


def sign_in(page, token, account=""):
    page.get_by_label("Token").fill(token)
    page.get_by_label("Account id").fill(account)
    page.get_by_role("button", name="Show status").click()


def test_the_printed_link_opens_the_account_and_the_token_reaches_no_url_or_log(broker, admin, new_page):
    page, requests = new_page(), []
    page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
    page.goto(admin["page"])
    expect(row(page, "desk")).to_contain_text(re.compile(r"online for \d+ (s|min)"))
    expect(row(page, "laptop")).to_contain_text(broker.get("/v1/status").json()["broker_version"])
    expect(page.locator("#freshness")).to_have_text("Live")
    expect(page.get_by_role("region", name="Account")).to_have_count(1)
    expect(tile(page, "Replicas")).to_have_count(0)
    assert page.url == f"{broker.url}/status"
    assert {urlsplit(url).netloc for url in requests} == {urlsplit(broker.url).netloc}
    assert admin["token"] not in "".join(requests) + broker.log.read_text() + page.content()


def test_a_reload_stays_signed_in_until_the_person_signs_out(admin, new_page):
    page = new_page(admin["page"])
    page.reload()
    expect(row(page, "desk")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    assert "laptop" not in page.content()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_presence_waiting_mail_and_usage_change_without_a_reload(devices, admin, new_page):
    desk, laptop, _ = devices
    laptop.listen("inbox").kill()
    eventually(lambda: desk.json("chats")["chats"])
    page = new_page(admin["page"])
    expect(tile(page, "Devices online")).to_contain_text("2 of 2")
    laptop.kill()
    try:
        expect(row(page, "laptop")).to_contain_text("reconnecting for")
        desk.call("send", address="inbox@laptop", text="for the laptop's eyes only")
        expect(row(page, "laptop").get_by_role("cell").nth(3)).to_contain_text(re.compile(r"[1-9].* · \d+ B"))
        expect(row(page, "laptop").get_by_role("cell").nth(4)).to_have_text(re.compile(r"\d+ s"))
        assert "eyes only" not in page.content()
    finally:
        laptop.start()
    expect(row(page, "laptop")).to_contain_text("online for")
    expect(tile(page, "Waiting")).to_contain_text("Every mailbox is empty")
    expect(tile(page, "Last 30 days").locator(".figure")).to_have_text(re.compile(r"^[1-9]"))


def test_a_device_name_with_html_in_it_shows_as_text(devices, new_page):
    page = new_page(devices[2].json("admin-token")["page"])
    expect(row(page, HOSTILE_NAME)).to_be_visible()
    assert page.locator("main img, main b b").count() == 0


def test_the_operator_sees_every_account_the_replicas_redis_and_the_worker(broker, devices, new_page):
    page = new_page(f"{broker.url}/status/")
    sign_in(page, f' "{OPERATOR_TOKEN}" ')
    expect(page.get_by_role("region", name="Account")).to_have_count(2)
    expect(tile(page, "Redis")).to_contain_text("Healthy")
    expect(tile(page, "Worker")).to_contain_text("1 running")
    expect(tile(page, "Replicas").locator("tbody tr")).to_have_count(1)
    page.get_by_role("searchbox").fill("LAPT")
    expect(page.get_by_role("region", name="Account")).to_have_count(1)
    expect(page.locator("footer")).to_contain_text("1 account shown")


def test_the_operator_turns_pages_and_finds_a_device_on_any_of_them(start_broker, redis_server, new_page):
    broker = start_broker(redis_url=redis_server.url)
    devices = [RawDevice(f"device {number}.").found() for number in range(ACCOUNTS_A_PAGE + 2)]

    async def sign_up():
        for device in devices:
            await device.connect(broker.url, await broker.signup_secret())
            await device.close()

    with ThreadPoolExecutor() as thread:  # Playwright has this thread's event loop.
        thread.submit(asyncio.run, sign_up()).result()
    page = new_page(f"{broker.url}/status")
    sign_in(page, OPERATOR_TOKEN)
    cards = page.get_by_role("region", name="Account")
    expect(cards).to_have_count(ACCOUNTS_A_PAGE)
    expect(page.get_by_text("cover only the accounts shown")).to_be_visible()
    page.get_by_role("button", name="Next").click()
    expect(cards).to_have_count(2)
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
    page.get_by_role("button", name="Previous").click()
    expect(cards).to_have_count(ACCOUNTS_A_PAGE)
    last = max(devices, key=lambda device: device.account)
    page.get_by_role("searchbox").press_sequentially(last.name.upper())
    expect(cards).to_have_count(1)
    expect(cards).to_contain_text(last.account)


def test_the_operator_is_told_what_is_wrong(start_broker, redis_server, new_page):
    redis_server.client.config_set("maxmemory-policy", "allkeys-lru")
    page = new_page(f"{start_broker(redis_url=redis_server.url).url}/status")
    sign_in(page, OPERATOR_TOKEN)
    expect(tile(page, "Redis")).to_contain_text(re.compile("Needs attention.*noeviction"))
    expect(tile(page, "Worker")).to_contain_text(re.compile("Needs attention.*no worker runs"))
    expect(page.locator("footer")).to_contain_text("No accounts yet")


def test_the_form_takes_what_people_paste_and_says_what_is_missing(broker, devices, admin, new_page):
    page = new_page(f"{broker.url}/status")
    for token in (admin["token"], "пароль"):
        sign_in(page, token)
        expect(page.get_by_role("alert")).to_contain_text("give the account id too")
    sign_in(page, admin["token"], devices[2].call("status")["account"])
    expect(page.get_by_role("alert")).to_contain_text("does not open that account")
    for pasted in ((admin["token"], f" {devices[0].call('status')['account'].upper()} "), (admin["page"],)):
        sign_in(page, *pasted)
        expect(row(page, "desk")).to_be_visible()
        page.get_by_role("button", name="Sign out").click()


def test_a_revoked_token_clears_the_page(devices, admin, new_page):
    page = new_page(admin["page"])
    expect(row(page, "desk")).to_be_visible()
    devices[0].run("admin-token", "--revoke")
    expect(page.get_by_role("alert")).to_contain_text("replaced or revoked")
    assert "laptop" not in page.content()


def test_it_says_when_its_data_is_stale_and_recovers(broker, admin, new_page):
    page = new_page(admin["page"])
    expect(page.locator("#freshness")).to_have_text("Live")
    broker.stop()
    try:
        expect(page.locator("#freshness")).to_contain_text("Stale for")
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached. This is how things stood at")
        expect(row(page, "desk")).to_be_visible()
    finally:
        broker.start()
    expect(page.locator("#freshness")).to_have_text("Live")
    expect(page.get_by_role("alert")).to_be_hidden()
    eventually(lambda: broker.get(urlsplit(admin["url"]).path).text.count('"online"') == 2)


def test_a_broker_that_hangs_makes_the_data_stale_too(broker, admin, new_page):
    page = new_page()
    page.clock.install()
    page.goto(admin["page"])
    expect(page.locator("#freshness")).to_have_text("Live")
    broker.process.send_signal(signal.SIGSTOP)
    try:
        page.clock.fast_forward(11_000)
        expect(page.get_by_role("alert")).to_contain_text("has not answered yet")
    finally:
        broker.process.send_signal(signal.SIGCONT)
    expect(page.locator("#freshness")).to_have_text("Live")


def test_it_follows_the_theme_and_fits_a_phone(admin, new_page):
    page = new_page(admin["page"], viewport={"width": 360, "height": 700})
    expect(row(page, "desk")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for scheme, background in (("light", "rgb(246, 246, 244)"), ("dark", "rgb(17, 19, 21)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", background)


def test_only_its_own_files_are_served_and_under_a_strict_policy(broker):
    policy = broker.get("/status", None).headers["content-security-policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    for name in ("nothing.js", "..%2Fapp.py", "%00"):
        assert broker.get(f"/status/{name}", None).status_code == 404
