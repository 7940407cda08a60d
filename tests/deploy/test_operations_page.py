"""docs/operations.md says what the code does."""

import dataclasses
import re

from prometheus_client import REGISTRY

import broker.metrics  # noqa: F401
from broker.settings import PREFIX, Settings
from tests.deploy.tools import ROOT

PAGE = (ROOT / "docs/operations.md").read_text()


def test_it_lists_every_setting_with_its_default():
    section = PAGE.partition("\n## Settings")[2].partition("\n## ")[0]
    listed = dict(re.findall(r"^\| `(.+?)` \| (.+?) \|", section, re.M))
    fields = {
        "--" + field.name.replace("_", "-")
        if "help" in field.metadata
        else PREFIX + field.name.upper(): field
        for field in dataclasses.fields(Settings)
    }
    assert listed.keys() == fields.keys()
    for name, default in listed.items():
        if default.startswith("`"):
            assert fields[name].metadata["parse"](default.strip("`")) == fields[name].default, name
        else:
            assert fields[name].default in (None, ()), name


def test_it_lists_every_metric():
    exported = {
        metric.name + "_total" * (metric.type == "counter")
        for metric in REGISTRY.collect()
        if metric.name.startswith("peerhail_")
    }
    assert set(re.findall(r"`(peerhail_\w+)`", PAGE.partition("\n| Metric |")[2])) == exported
