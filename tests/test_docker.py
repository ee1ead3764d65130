"""The compose files, as Compose itself reads them."""

import json
import os
import subprocess

import pytest
from media import ROOT, program

pytestmark = pytest.mark.slow
VARIABLES = {"LIVLR_PASSWORD": "one", "LIVLR_DATABASE_PASSWORD": "two", "LIVLR_DATA": "/videos"}


def compose(*files, **variables):
    command = [program("docker-compose"), "--env-file", os.devnull, *(f"--file={ROOT}/docker/{name}" for name in files)]
    return subprocess.run(
        [*command, "config", "--format", "json"], env=VARIABLES | variables, capture_output=True, text=True
    )


def test_only_the_api_is_published_and_only_on_the_loopback():
    services = json.loads(compose("compose.yaml").stdout)["services"]
    ports = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert ports == [("server", "127.0.0.1")] and all("healthcheck" in service for service in services.values())
    assert [own["target"] for own in services["worker"]["volumes"] if own.get("read_only")] == ["/data"]


def test_it_does_not_start_without_a_password():
    result = compose("compose.yaml", LIVLR_PASSWORD="")
    assert result.returncode and "Set LIVLR_PASSWORD" in result.stderr


def test_the_cpu_override_drops_the_gpu():
    gpu, cpu = (
        json.loads(compose("compose.yaml", *more).stdout)["services"]["worker"] for more in ([], ["compose.cpu.yaml"])
    )
    assert gpu["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"] and "deploy" not in cpu
    assert (gpu["environment"]["LIVLR_DEVICE"], cpu["environment"]["LIVLR_DEVICE"]) == ("cuda", "cpu")
