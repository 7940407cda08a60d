"""Promises 1, 2 and 3, under every kind of fault."""

import pytest

from tests.ledger.books import run
from tests.ledger.fleet import FAULTS, Fleet

# Put in the agents' way as `sitecustomize`: each message is transmitted once, and never again.
NO_RESENDING = """
from device_agent.messages import outbox, sequence
sequence.retry_delay = sequence.bounce_delay = lambda *_, **__: 1e9
outbox.Outbox.hurry = outbox.Outbox.resend = lambda *_, **__: None
"""


@pytest.mark.timeout(900)
def test_none_is_lost_doubled_out_of_order_or_wrongly_receipted(tmp_path):
    balance = run(tmp_path, messages=3000, faults=len(FAULTS), seed=1)
    assert balance.clean, balance
    assert balance.arrived >= balance.accepted >= 3000
    assert len(balance.faults) == len(FAULTS)


def test_with_resending_disabled_the_ledger_fails(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NO_RESENDING)
    environment = {"PYTHONPATH": str(tmp_path)}
    balance = run(
        tmp_path,
        messages=4000,  # so that sending goes on for the whole time that the device is off
        faults=1,
        seed=1,
        kinds=[Fleet.wipe_redis],
        device_env=environment,
        patience_s=5,
        only_during_faults=True,  # behind a loss, each send waits two seconds for its receipt
    )
    assert balance.lost and balance.arrived
