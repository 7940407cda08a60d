import re
from pathlib import Path

import msgspec
import pytest

from device_agent.config import AcpAgent, Role, Settings, Switch, load_settings
from tests.support.agents import refused

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "configuration.md").read_text()
OFF = "# café\n[delegation]\nenabled = false\n"


def load(tmp_path, content):
    (path := tmp_path / "config.toml").write_bytes(content)
    return load_settings(path)


def test_the_reference_lists_every_key_and_no_other(tmp_path):
    keys = {"acp.NAME", *(f"roles.NAME.{name}" for name in Role.__struct_fields__)}
    keys |= {f"{field.name}.enabled" for field in msgspec.structs.fields(Settings) if field.type is Switch}
    assert {key.partition(".")[0] for key in keys} == set(Settings.__struct_fields__)
    assert set(re.findall(r"^\| `([\w.]+)` \|.*\|.*\|$", PAGE, re.M)) == keys
    assert all(name in (DOCS / "acp.md").read_text() for name in AcpAgent.__struct_fields__)
    assert "migrator" in load(tmp_path, re.search(r"```toml\n(.*?)```", PAGE, re.S)[1].encode()).roles


@pytest.mark.parametrize(
    "content",
    [
        OFF.encode(),
        OFF.encode("utf-8-sig"),
        OFF.replace("\n", "\r\n").encode(),
        OFF.replace("\n", "  \n\n\t").strip().encode(),
    ],
)
def test_a_file_reads_the_same_however_an_editor_saved_it(tmp_path, content):
    assert load(tmp_path, content) == Settings(delegation=Switch(False))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (OFF.encode("utf-16"), "not saved as UTF-8"),
        (OFF.encode("latin-1"), "not saved as UTF-8"),
        (OFF.replace("false", "False").encode(), "line 3"),
        (OFF.replace("= ", "=\xa0").replace("\n", "\r\n").encode(), "no-break space"),
        ("[roles.a]\ninstructions = “x”".encode(), "left double quotation mark"),
        (OFF.replace("delegation", "Delegation").encode(), "unknown field `Delegation`"),
        (OFF.replace("false", '"no"').encode(), "`delegation.enabled`"),
        (b'[roles.a]\ninstructions = "x"\naccess = "root"', "'root'"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(tmp_path, content, cause):
    with refused("bad_config", cause):
        load(tmp_path, content)
