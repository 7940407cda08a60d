"""Promise 4: nobody but a member can change who is in an account."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from broker.protocol import roster as roster_module
from broker.protocol.entries import Add, Candidate, Entry, Genesis, Recover, Rename, Revoke
from broker.protocol.errors import BadRoster, BadSignature, ProtocolError
from broker.protocol.identity import PublicKeys, Signer, check_sealing_key, check_signing_key
from broker.protocol.roster import Roster, Standing
from tests.support.rosters import RECOVERY, added, changed, keys_of, roster_of

NAMES = st.sampled_from("abcdef")
STEPS = st.lists(st.tuples(st.sampled_from(["add", "add", "revoke", "rename"]), NAMES, NAMES), max_size=14)


def play(steps):
    """Applies the steps that a plain model allows, and checks that the roster refuses exactly the rest."""
    roster, names, revoked = roster_of("a"), {"a": "a"}, set()
    for verb, signer, subject in steps:
        if verb == "add":
            change = Add(Candidate.make(keys_of(subject), subject, roster.account, keys_of(signer).id))
            allowed = subject not in names and subject not in revoked and subject not in names.values()
        elif verb == "revoke":
            change, allowed = Revoke(keys_of(subject).id), subject in names
        else:
            change = Rename(subject)
            allowed = all(name != subject for device, name in names.items() if device != signer)
        entry = Entry.signed(keys_of(signer), roster.head.hash, change)
        if not (allowed and signer in names):
            with pytest.raises(BadRoster):
                roster.extended([entry])
            continue
        roster = roster.extended([entry])
        if verb == "revoke":
            del names[subject]
            revoked.add(subject)
        else:
            names[subject if verb == "add" else signer] = subject
    return roster, names


@given(STEPS)
def test_a_roster_follows_the_model_and_verifies_from_its_start(steps):
    roster, names = play(steps)
    again = Roster(roster.entries)
    assert {m.id: m.name for m in again.members.values()} == {
        keys_of(d).id: name for d, name in names.items()
    }
    assert again.head == roster.head


@given(STEPS, st.data())
def test_any_changed_bit_is_refused(steps, data):
    entries = list(play(steps)[0].entries)
    at = data.draw(st.integers(0, len(entries) - 1))
    field = data.draw(st.sampled_from(["statement", "signature"]))
    damaged = bytearray(getattr(entries[at], field))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    entries[at] = replace(entries[at], **{field: bytes(damaged)})
    with pytest.raises(ProtocolError):
        Roster(entries)


@given(st.permutations(range(5)), st.integers(2, 5))
def test_only_a_prefix_of_a_log_is_a_log(order, length):
    whole = roster_of("a", "b", "c", "d")
    entries = [whole.entries[at] for at in order[:length]]
    if order[:length] == list(range(length)):
        assert whole.compare(Roster(entries)) is (Standing.SAME if length == 5 else Standing.OLDER)
    else:
        with pytest.raises(ProtocolError):
            Roster(entries)


def test_branches_conflict_whatever_their_length():
    trunk = roster_of("a", "b")
    short, long = added(trunk, "a", "c"), added(added(trunk, "b", "d"), "b", "e")
    assert short.compare(long) is long.compare(short) is Standing.CONFLICT
    assert trunk.compare(long) is Standing.NEWER


def test_a_higher_generation_outranks_any_branch_of_a_lower():
    old, recovered = roster_of("a", "b", "c"), roster_of("z", generation=2)
    assert recovered.account == old.account
    assert (old.compare(recovered), recovered.compare(old)) == (Standing.NEWER, Standing.OLDER)
    assert list(recovered.members) == [keys_of("z").id]


def test_another_accounts_log_is_never_an_extension():
    foreign = Roster.found(Signer(b"x" * 32), keys_of("a"), "a", 9)
    assert roster_of("a").compare(foreign) is Standing.CONFLICT


def test_a_member_cannot_recover_or_begin_again():
    roster = roster_of("a")
    recover = Recover(2, Candidate.make(keys_of("z"), "z", roster.account, keys_of("a").id))
    with pytest.raises(BadSignature):
        Roster(
            [
                roster.entries[0],
                replace(Entry.signed(RECOVERY, roster.entries[0].hash, recover), signature=bytes(64)),
            ]
        )
    with pytest.raises(BadRoster, match="wrong signer"):
        Roster([roster.entries[0], Entry.signed(keys_of("a"), roster.entries[0].hash, recover)])
    for change in (recover, Genesis(keys_of("a").signing_key)):
        with pytest.raises(BadRoster, match="nowhere else"):
            changed(roster, "a", change)


def test_consent_is_to_one_account_one_sponsor_one_name_and_both_keys():
    roster, a, c = roster_of("a", "b"), keys_of("a"), keys_of("c")
    good = Candidate.make(c, "c", roster.account, a.id)
    for candidate in (
        Candidate.make(c, "c", roster.account, keys_of("b").id),
        Candidate.make(c, "c", "x" * 26, a.id),
        replace(good, name="d"),
        replace(good, keys=PublicKeys(c.signing_key, keys_of("d").public.sealing)),
    ):
        with pytest.raises(BadSignature):
            changed(roster, "a", Add(candidate))


@pytest.mark.parametrize(
    "key",
    [
        "01" + "00" * 31,
        "00" * 32,
        "00" * 31 + "80",
        "ec" + "ff" * 30 + "7f",
        "ed" + "ff" * 30 + "7f",
        "ee" + "ff" * 30 + "7f",
        "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
        "c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
    ],
)
def test_a_signing_key_of_small_order_is_refused(key):
    with pytest.raises(BadSignature):
        check_signing_key(bytes.fromhex(key))


def test_a_sealing_key_of_small_order_is_refused():
    with pytest.raises(BadSignature):
        check_sealing_key(bytes(32))


@pytest.mark.parametrize("name", ["", "x" * 65, "a@b", " a", "a ", "a\nb", "a\x1b[0m", "a\u202eb"])
def test_a_name_that_could_mislead_is_refused(name):
    with pytest.raises(BadRoster):
        changed(roster_of("a"), "a", Rename(name))


def test_a_full_roster_still_takes_revocations(monkeypatch):
    monkeypatch.setattr(roster_module, "MAX_ROSTER_GROWTH", 3)
    full = roster_of("a", "b")
    with pytest.raises(BadRoster, match="entries"):
        added(full, "a", "c")
    assert len(changed(full, "a", Revoke(keys_of("b").id)).members) == 1


def test_an_account_has_a_limit_on_devices(monkeypatch):
    monkeypatch.setattr(roster_module, "MAX_DEVICES", 2)
    with pytest.raises(BadRoster, match="at most 2 devices"):
        added(roster_of("a", "b"), "a", "c")
