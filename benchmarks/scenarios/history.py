"""A device that has been in use for a year.

One real message leaves its rows. Copies of them are then added a day at a time, with the agent's own tidying
after each day, so that the file grows and reuses its pages as it would have.
"""

import os
import time
from contextlib import closing

from msgspec.structs import replace

from benchmarks.arrivals import Arrivals, note
from benchmarks.machine import MIB
from benchmarks.ours import account
from benchmarks.rounds import median_ms
from benchmarks.rows import at_most, limit
from benchmarks.scenarios.scale import INTERFACES, reading, scenario, timings
from broker.protocol.wire import encode
from device_agent.link.schema import decode_mail
from device_agent.messages.inbox import Inbox
from device_agent.messages.outbox import Outbox
from device_agent.model import new_id
from device_agent.rules.activity import Activity
from device_agent.store.database import Database
from device_agent.store.transcripts import Transcripts

_MESSAGES_A_DAY = 200
_DAY_S = 86400
_TABLES = ("outbox", "inbox", "activity", "turns")


def _last_row(database, table):
    names = [column[1] for column in database.rows(f"PRAGMA table_info({table})")]
    (row,) = database.rows(f"SELECT * FROM {table} ORDER BY number DESC LIMIT 1")
    return dict(zip(names, row, strict=True)) | {"number": None}


def _live_through(path, days):
    """Returns the size of the database after each day."""
    now, sizes = time.time() - days * _DAY_S, []
    with closing(Database(path, autocommit=False)) as database:
        models = {table: _last_row(database, table) for table in _TABLES}
        mail = decode_mail(models["outbox"]["mail"])

        def clock():
            return now

        inbox = Inbox(database, clock, tell=lambda peer, receipt: None)
        parts = [Outbox(database, clock), inbox, Activity(database, clock), Transcripts(database)]
        for _ in range(days):
            now += _DAY_S
            for _ in range(_MESSAGES_A_DAY):
                mail = replace(
                    mail, id=new_id(len(mail.id)), seq=mail.seq + 1, floor=mail.seq + 1, sent_at=now
                )
                fresh = {"id": mail.id, "seq": mail.seq, "mail": encode(mail), "ended_at": now, "at": now}
                for table, model in models.items():
                    row = [fresh.get(name, value) for name, value in model.items()]
                    database.write(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
            database.write("UPDATE counters SET next_out = ?1, next_in = ?1, floor_in = ?1", mail.seq + 1)
            for part in parts:
                part.prune()
            database.commit()
            sizes.append(database.value("PRAGMA page_count") * database.value("PRAGMA page_size"))
    return sizes


def history(bench, amount):
    with account(bench, 1) as (here,):
        listener = here.listener("bert", Arrivals())
        here.client.send("bert", note(0))
        bert = here.client.read("bert")["chat"]["id"]
        listener.kill()
        here.cli("down")
        sizes = _live_through(here.home.database, amount)
        here.cli("up")
        here.listener("bert", Arrivals())
        with reading(here, bert) as calls:
            for figures in timings(bench, here, calls, "note 0"):
                yield figures | {
                    "send": median_ms(lambda: here.client.send("bert", note(0)), bench.scaled(10)),
                    "messages": median_ms(lambda: here.client.messages(count=200), bench.scaled(10)),
                    "activity": median_ms(lambda: here.client.activity("bert"), bench.scaled(10)),
                    "disk": os.path.getsize(here.home.database) / MIB,
                    "growth": (sizes[-1] / sizes[len(sizes) // 2] - 1) * 100,
                }


SCENARIOS = [
    scenario(
        "history",
        "read",
        history,
        "days of history",
        2,
        365,
        at_most(2),
        INTERFACES,
        [
            *((f"{call}, Client", call, "ms", at_most(2)) for call in ("send", "messages", "activity")),
            ("the database after tidying", "disk", "MiB", None),
            ("its growth in the second half", "growth", "%", limit(5)),
        ],
    )
]
