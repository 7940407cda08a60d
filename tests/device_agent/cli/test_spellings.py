"""Names and ids as people type them."""

from unicodedata import normalize

from tests.support.waiting import eventually


def retyped(name):
    return normalize("NFD", name).upper().replace(" ", "  ")


def test_a_listener_is_the_same_chat_however_its_name_is_typed(solo):
    first = solo.listen("Café crème")
    first.kill()
    eventually(lambda: solo.call("chats")["chats"][0]["status"] == "closed")
    assert solo.listen(retyped("Café crème")).events[0]["chat"]["id"] == first.events[0]["chat"]["id"]


def test_two_devices_cannot_have_names_that_an_address_cannot_tell_apart(pair):
    desk, laptop = pair
    desk.run("devices", "rename", "Büro PC")
    eventually(lambda: "Büro PC" in laptop.run("devices", "list").stdout)
    refusal = laptop.json("devices", "rename", retyped("Büro PC"), check=False)
    assert refusal["error"]["code"] == "name_taken"
    assert laptop.json("devices", "revoke", retyped("Büro PC"), "--yes")["revoked"]["name"] == "Büro PC"


def test_ids_and_choices_may_be_in_capitals(solo):
    assert solo.listen("box", "--access", "Read-Only").events[0]["chat"]["access"] == "read-only"
    id = solo.json("send", "box", "hi")["id"]
    assert [one["id"] for one in solo.json("messages", f" {id.upper()} ")["messages"]] == [id]
