"""The deployment files, read by the programs that they are for. Nothing here starts a server."""

import dataclasses
import json
import re
import stat
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from broker.settings import PREFIX, Settings
from tests.deploy.stacks import names_of, ports_of
from tests.deploy.tools import BIN, ROOT, Project, need, output, run

PUBLIC_HOST = "broker.example.com"
SECRETS = ("PEERHAIL_BROKER_SECRET", "PEERHAIL_BROKER_OPERATOR_TOKEN", "PEERHAIL_REDIS_PASSWORD")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    output(project.make_env(PUBLIC_HOST))
    return project


def test_make_env_writes_new_private_secrets_and_never_replaces_them(project):
    first = project.variables
    assert stat.S_IMODE(project.env_file.stat().st_mode) == 0o600
    again = project.make_env(PUBLIC_HOST)
    assert again.returncode == 1 and ".env exists" in again.stderr and project.variables == first

    project.env_file.unlink()
    output(project.make_env(f"https://{PUBLIC_HOST}/"))
    assert project.variables["PEERHAIL_HOST"] == PUBLIC_HOST
    made = {variables[name] for variables in (first, project.variables) for name in SECRETS}
    assert len(made) == 6 and all(re.fullmatch("[0-9a-f]{64}", secret) for secret in made)


@pytest.mark.parametrize("arguments", [[], [""], ["--help"], ["host:8443"], ["a b"], ["a\nB=c"], ["$(id)"]])
def test_make_env_refuses_what_is_not_a_host_name(tmp_path, arguments):
    project = Project(tmp_path)
    refused = project.make_env(*arguments)
    assert refused.returncode == 2 and PUBLIC_HOST in refused.stderr and not project.env_file.exists()


@pytest.mark.parametrize("missing", ["PEERHAIL_HOST", *SECRETS])
def test_there_is_no_default_for_a_secret_or_the_host(project, missing):
    project.env_file.write_text("".join(f"{k}={v}\n" for k, v in (project.variables | {missing: ""}).items()))
    refused = project.config()
    assert refused.returncode and f"{missing} is missing a value: run deploy/make-env" in refused.stderr


def test_by_default_it_runs_no_device_and_publishes_only_caddy(project):
    done = project.config()
    services = json.loads(output(done))["services"]
    assert done.stderr == ""
    assert services.keys() == {"redis", "broker-1", "broker-2", "worker", "caddy"}
    assert [name for name, service in services.items() if "ports" in service] == ["caddy"]
    assert all("healthcheck" in service for service in services.values())


def test_each_service_shares_a_network_with_those_it_names(project):
    """As local processes, every service could reach every other."""
    services = project.services()
    links = set()
    for name, service in services.items():
        given = " ".join(service.get("environment", {}).values())
        for other, target in services.items():
            if any(f"{other}:{port}" in given for port in ports_of(target)):
                links.add((name, other))
                assert service["networks"].keys() & target["networks"].keys(), (name, other)
    assert {("caddy", "broker-1"), ("caddy", "broker-2"), ("broker-1", "redis"), ("worker", "redis")} <= links
    assert PUBLIC_HOST in names_of("caddy", services["caddy"])
    assert services["desk"]["networks"].keys() == services["laptop"]["networks"].keys() == {"default"}


def test_the_compose_file_sets_only_variables_that_the_broker_reads(project):
    known = {PREFIX + field.name.upper() for field in dataclasses.fields(Settings)}
    assert set(project.services()["broker-1"]["environment"]) <= known


def test_caddy_accepts_the_caddyfile_for_a_public_name(project):
    """`validate` loads every module and starts none, so it asks no one for a certificate."""
    env = project.services()["caddy"]["environment"] | {"XDG_DATA_HOME": str(project.folder)}

    def caddy(*arguments):
        return output(
            run(need("caddy"), *arguments, "--config", "deploy/Caddyfile", home=project.folder, env=env)
        )

    assert "Valid configuration" in caddy("validate")
    assert caddy("fmt") == (ROOT / "deploy/Caddyfile").read_text()
    config = json.loads(caddy("adapt"))
    assert config["admin"]["disabled"]
    assert config["apps"]["pki"]["certificate_authorities"]["local"] == {"install_trust": False}
    assert "tls" not in config["apps"], "a public name must be left to the public authorities"


@pytest.mark.parametrize("unit", ["peerhail-broker.service", "peerhail-worker.service"])
def test_systemd_accepts_the_unit(tmp_path, unit):
    program = need("systemd-analyze", "it comes with systemd")
    text = (ROOT / "deploy/systemd" / unit).read_text()
    (tmp_path / unit).write_text(text.replace("/opt/peerhail/bin", str(BIN)))
    done = run(program, "verify", tmp_path / unit, home=tmp_path)
    # It only warns of a key that it does not know.
    assert done.returncode == 0 and unit not in done.stderr, done.stderr


def test_the_image_pins_every_dependency_within_the_projects_bounds():
    lines = (ROOT / "deploy/constraints.txt").read_text().splitlines()
    pairs = [line.split("==") for line in lines if not line.startswith("#")]
    pins = {canonicalize_name(name): version for name, version in pairs}
    for text in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        wanted = Requirement(text)
        pin = pins.get(canonicalize_name(wanted.name))
        assert pin and pin in wanted.specifier, f"deploy/constraints.txt has {pin} for {text}"


def test_the_image_is_not_root_and_is_built_only_from_what_dockerignore_lets_in():
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    assert re.findall(r"^USER (\d+)", dockerfile.rpartition("\nFROM ")[2], re.M) == ["10001"]
    copied = {path for line in re.findall(r"^COPY ([^-].*) \S+$", dockerfile, re.M) for path in line.split()}
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*" and copied == {rule[1:] for rule in rules if rule.startswith("!")}
    assert all((ROOT / path).exists() for path in copied)
