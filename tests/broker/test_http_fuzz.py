"""Schemathesis against the broker's own OpenAPI document: no crash, no 500, and no undocumented answer."""

import asyncio

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from broker.protocol import frames
from broker.protocol.labels import Label
from tests.broker.conftest import assert_no_bugs
from tests.support.brokers import OPERATOR_TOKEN, RawDevice
from tests.support.waiting import PATIENCE_S

ADMIN_TOKEN = "an admin token for fuzzing"
ACCOUNT_STATUS = "/v1/accounts/{account}/status"
PATHS = ["/healthz", "/readyz", "/metrics", "/v1/status", ACCOUNT_STATUS]
CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def schema(broker):
    return schemathesis.openapi.from_dict(broker.get("/openapi.json", None).json())


@pytest.fixture(scope="module")
def account(broker):
    async def create():
        device = RawDevice().found()
        await device.connect(broker.url, await broker.signup_secret())
        await device.link.request(frames.SetAdminToken, Label.ADMIN_TOKEN.digest(ADMIN_TOKEN.encode()))
        await device.close()
        return device.account

    return asyncio.run(create())


def test_every_documented_path_is_fuzzed(schema):
    assert sorted(schema.raw_schema["paths"]) == sorted(PATHS)


@pytest.mark.parametrize("token", [None, ADMIN_TOKEN, OPERATOR_TOKEN], ids=["stranger", "admin", "operator"])
@pytest.mark.parametrize("path", PATHS)
def test_generated_requests_get_documented_answers(broker, schema, account, path, token):
    operation = schema[path]["GET"]
    guarded = "security" in operation.definition.raw
    modes = list(GenerationMode) if guarded else [GenerationMode.POSITIVE]
    statuses = set()

    @settings(max_examples=40 if path == ACCOUNT_STATUS else 8)
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]), st.booleans())
    def fuzz(case, real_account):
        if real_account and path == ACCOUNT_STATUS:
            case.path_parameters = {"account": account}
        if token:  # Otherwise it keeps the header that was made up, or none.
            case.headers["Authorization"] = f"Bearer {token}"
        response = case.call(base_url=broker.url, timeout=PATIENCE_S, proxies={"http": "", "all": ""})
        case.validate_response(response, checks=CHECKS)
        statuses.add(response.status_code)

    fuzz()
    allowed = not guarded or token == OPERATOR_TOKEN or (token, path) == (ADMIN_TOKEN, ACCOUNT_STATUS)
    assert (200 in statuses) == allowed, statuses
    assert_no_bugs(broker)
