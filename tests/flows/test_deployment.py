"""The deployment on a real server: under the worker that the image runs, and under `livlr serve`."""

import json
import subprocess
from contextlib import ExitStack

import httpx
import pytest
import torch
from commands import computed, livlr, summary_of, wait_until
from media import ROOT, make_dataset
from servers import Api, environment, free_port, running

pytestmark = pytest.mark.slow
PASSWORD = "a pass/word"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("deployment"), free_port()
    api = Api(port, PASSWORD)
    variables = environment(
        PREFECT_HOME=folder / "prefect", PREFECT_API_URL=api.url, LIVLR_PASSWORD=PASSWORD, LIVLR_DEVICE="cpu"
    )
    with ExitStack() as stack:
        stack.enter_context(running([ROOT / "docker/server.sh", "--port", port], folder, variables))
        api.wait_for("/health")
        stack.enter_context(running([ROOT / "docker/worker.sh"], folder, variables))
        api.wait_for("/deployments/name/videoqa/livlr")
        yield api


def paths(folder, videos=24):
    return {"data": str(make_dataset(folder / "data", videos)), "store": f"{folder}/store", "out": f"{folder}/out"}


def test_a_run_goes_from_raw_video_to_a_score_and_the_second_is_all_cached(server, tmp_path, fast):
    parameters = paths(tmp_path) | {"preset": "lite", "overrides": json.dumps([*fast, "extract.shard_videos=12"])}
    command = ["prefect", "deployment", "run", "videoqa/livlr", "--watch", "--watch-interval", "1"]
    command += [f"--param={name}={value}" for name, value in parameters.items()]
    states = []
    for _ in range(2):
        subprocess.run(command, env=environment(**server.variables), cwd=tmp_path, check=True, timeout=300)
        states.append(server.tasks(server("/flow_runs/filter", {"sort": "START_TIME_DESC"})[0]["id"]))
    assert set(states[0].values()) == {"Completed"} and "appearance + objects: 12 videos, shard 2 of 2" in states[0]
    assert set(states[1].values()) == {"Cached"} and len(states[1]) >= 8
    assert computed(tmp_path / "out") == {} and summary_of(tmp_path / "out")["metrics"]["test"]["accuracy"] >= 0.9
    assert {"metrics-test", "curves", "progress-train"} <= {own["key"] for own in server("/artifacts/filter", {})}
    assert [own["name"] for own in server("/automations/filter", {})] == ["livlr: mark silent runs as crashed"]


def test_cancelling_stops_the_run_and_keeps_finished_shards(server, tmp_path, fast):
    overrides = [*fast, "frames.count=6", "extract.shard_videos=2"]
    run = server.start(**paths(tmp_path, 200), preset="lite", overrides=overrides)
    finished = wait_until(lambda: set(tmp_path.glob("store/objects/*/*.h5")))
    server(f"/flow_runs/{run}/set_state", {"state": {"type": "CANCELLING"}})
    assert server.ending(run)["type"] == "CANCELLED"
    kept = set(tmp_path.glob("store/objects/*/*.h5"))
    assert finished <= kept and len(kept) < 100
    assert "0 damaged" in livlr("store", "verify", "--store", tmp_path / "store")


def test_a_relative_path_is_refused_by_a_worker_with_no_root(server, tmp_path, fast):
    state = server.ending(server.start(**paths(tmp_path, 3) | {"out": "results"}, preset="lite", overrides=fast))
    assert state["type"] == "FAILED" and 'out is "results", a relative path' in state["message"]
    assert not (tmp_path / "store").exists()


def test_the_api_needs_its_password_and_is_closed_to_other_pages(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        assert client.post("/flow_runs/filter", json={}).status_code == 401
        assert "access-control-allow-origin" not in client.get("/health", headers={"origin": "http://a.test"}).headers


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_worker_that_is_told_to_use_a_gpu_and_sees_none_fails_at_start(server):
    variables = environment(PREFECT_API_URL=server.url, LIVLR_PASSWORD=PASSWORD, LIVLR_DEVICE="cuda")
    result = subprocess.run([ROOT / "docker/worker.sh"], env=variables, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1 and "torch sees 0 GPUs" in result.stderr


def test_serve_starts_its_own_server_and_resolves_paths_against_its_root(project, fast, tmp_path):
    api = Api(port := free_port(), PASSWORD)
    variables = environment(PREFECT_HOME=tmp_path / "prefect", PREFECT_API_AUTH_STRING=f"livlr:{PASSWORD}")
    with running(["livlr", "serve", "--port", port], tmp_path, variables) as log:
        api.wait_for("/deployments/name/videoqa/livlr")
        assert f"export PREFECT_API_URL={api.url}" in log.read_text()
        assert "<html" in httpx.get(api.url.removesuffix("api"), trust_env=False, follow_redirects=True).text
        run = api.start(data="data", store="store", out="out", preset="lite", overrides=fast)
        assert api.ending(run)["type"] == "COMPLETED" and set(api.tasks(run).values()) == {"Cached"}
    assert (project.out / "report.html").exists()
