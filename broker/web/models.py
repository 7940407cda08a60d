"""What the HTTP API answers with."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel, Field

from broker.protocol.frames import Presence


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Error(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    error: Error


class DeviceStatus(BaseModel):
    id: str
    name: str = Field(description="Chosen by the device. Show it as text.")
    presence: Presence
    since: datetime | None = Field(description="When this presence began; null if it has never connected.")
    last_seen: datetime | None
    version: str | None = Field(description="The release that it last connected with.")
    queued: int = Field(description="Envelopes in its mailbox. One can hold several messages or receipts.")
    queued_bytes: int
    oldest_queued_s: float | None = Field(description="The age of the oldest of them.")


class DayUsage(BaseModel):
    day: date = Field(description="In UTC.")
    envelopes: int
    bytes: int


class Usage(BaseModel):
    """Stored envelopes that the account's devices have taken, over the last 30 days."""

    envelopes: int
    bytes: int
    days: list[DayUsage]


class AccountStatus(BaseModel):
    account: str
    time: datetime
    broker_version: str
    devices: list[DeviceStatus]
    usage: Usage


class ReplicaStatus(BaseModel):
    id: str
    host: str
    version: str
    started_at: datetime
    reported_at: datetime
    connections: int = Field(description="As of reported_at.")


class RedisServerStatus(BaseModel):
    version: str | None
    used_memory: int | None
    max_memory: int | None = Field(description="Null when there is no limit.")


class RedisStatus(BaseModel):
    mode: Literal["private", "single", "sentinel", "cluster"]
    healthy: bool
    problems: list[str]
    servers: list[RedisServerStatus]


class WorkerStatus(BaseModel):
    healthy: bool
    problems: list[str]
    workers: int
    queued_jobs: int
    failed_jobs: int
    last_done: dict[str, datetime | None] = Field(description="When each job last finished.")


class BrokerStatus(BaseModel):
    time: datetime
    broker_version: str
    accounts: list[AccountStatus] = Field(description="One page, in the order of their ids.")
    next: str | None = Field(description="Give it as `after` for the next page. Null on the last.")
    replicas: list[ReplicaStatus]
    redis: RedisStatus
    worker: WorkerStatus
