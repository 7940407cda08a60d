"""What the broker raises.

BrokerError          something that the operator has to put right; the message says how
    NoRedisServer    no Redis server is installed
    StoreError       a command that Redis did not carry out
        Unavailable  it does not answer, or no longer holds that data
        StoreFull    it is out of memory or disk
Refusal              a device's request that the broker turns down
"""

from broker.protocol.entries import Entry
from broker.protocol.frames import Problem


class BrokerError(Exception):
    exit_code = 1


class NoRedisServer(BrokerError):
    exit_code = 6


class StoreError(BrokerError):
    problem: Problem


class Unavailable(StoreError):
    problem = Problem.UNAVAILABLE


class StoreFull(StoreError):
    problem = Problem.STORE_FULL


class Refusal(Exception):
    def __init__(self, problem: Problem, entries: list[Entry] | None = None) -> None:
        super().__init__(problem.value)
        self.problem = problem
        self.entries = entries
