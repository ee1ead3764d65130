"""Prefect servers and workers on 127.0.0.1, run from an installed copy of livlr if there is one."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from commands import wait_until

PROGRAMS = Path(os.environ.get("LIVLR_TEST_INSTALLED", sys.executable)).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(**variables):
    own = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PREFECT_LOGGING_LEVEL")}
    quiet = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    return own | quiet | {"PATH": f"{PROGRAMS}:{own['PATH']}"} | {name: str(value) for name, value in variables.items()}


@contextmanager
def running(command, folder, variables):
    """Its output goes to a file in `folder`, which is printed when it ends, for pytest to show with a failure."""
    log = folder / f"{Path(command[0]).name}.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=variables, stdout=file, stderr=file, start_new_session=True
        )
    try:
        yield log
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log.read_text())


class Api:
    def __init__(self, port, password):
        self.url, self.password = f"http://127.0.0.1:{port}/api", password
        self.variables = {"PREFECT_API_URL": self.url, "PREFECT_API_AUTH_STRING": f"livlr:{password}"}

    def __call__(self, path, body=None):
        method = "GET" if body is None else "POST"
        response = httpx.request(method, self.url + path, json=body, auth=("livlr", self.password), trust_env=False)
        return response.raise_for_status().json()

    def wait_for(self, path):
        def answer():
            with suppress(httpx.HTTPError):
                return self(path)

        return wait_until(answer)

    def start(self, **parameters):
        deployment = self("/deployments/name/videoqa/livlr")["id"]
        return self(f"/deployments/{deployment}/create_flow_run", {"parameters": parameters})["id"]

    def ending(self, run):
        def final():
            state = self(f"/flow_runs/{run}")["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and state

        return wait_until(final)

    def tasks(self, run):
        """Each task's state by its name, once the server has recorded the last."""

        def recorded():
            found = self("/task_runs/filter", {"flow_runs": {"id": {"any_": [run]}}})
            states = {task["name"]: task["state_name"] for task in found}
            return "evaluate" in states and not {"Pending", "Running"} & set(states.values()) and states

        return wait_until(recorded)
