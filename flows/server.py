"""Prefect's embedded server, for runs and deployments that have no other.

Prefect would start it by itself, but with no password, open to any web page, and to live on if the run is killed.
"""

import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from filelock import FileLock

from livlr.extractors.child import Child, ChildDied, serve
from livlr.extractors.errors import LivlrError

SERVER_SETTINGS = {
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
}


@contextmanager
def prefect_api(port: int = 0) -> Iterator[dict[str, str]]:
    """Within the block Prefect has an API: the one that PREFECT_API_URL or the profile names, or else our own.

    Given a `port`, our own also has the UI and the scheduler. Yields the variables that lead another process to it.
    """
    from prefect.settings import get_current_settings, temporary_settings

    settings = get_current_settings()
    if settings.api.url:
        _require_answer(settings.api.url)
        yield {}
        return
    given = settings.api.auth_string
    password = given.get_secret_value() if given else f"livlr:{secrets.token_urlsafe()}"
    own = {
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_UI_ENABLED": str(bool(port)),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(settings.home / "ui"),
    }
    with closing(Child([sys.executable, "-P", "-m", __name__], SERVER_SETTINGS | own)) as server:
        try:
            with FileLock(settings.home / "livlr-start.lock"):  # two runs must not both create its database
                url = f"http://127.0.0.1:{server(port)}/api"
        except ChildDied as error:
            raise LivlrError(
                "Prefect's embedded server did not start. "
                f"If its database in {settings.home} is at fault, set PREFECT_HOME to a new folder."
            ) from error
        with temporary_settings({"api.url": url, "api.auth_string": password}):
            yield {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": password}
            _send_what_is_queued()


def _require_answer(url: str) -> None:
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except Exception as error:  # httpx's, and Prefect's own for a refusal
        raise LivlrError(
            f"The Prefect server at {url} does not answer ({str(error).splitlines()[0]}). "
            "Start it, give PREFECT_API_AUTH_STRING "
            "if it has a password, or unset PREFECT_API_URL to run without it."
        ) from error


def _send_what_is_queued() -> None:
    """Prefect sends task states and logs in the background, and would keep trying after the server had gone."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=10)
    APILogWorker.drain_all(timeout=10)


def _start(port: int) -> int:
    import uvicorn
    from prefect.server.api.server import create_app

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise LivlrError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). "
            "Choose another with --port or, if a Prefect server has it, name that with PREFECT_API_URL."
        ) from error
    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=not port), log_level="error"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while not server.started:
        if not thread.is_alive():
            os._exit(1)
        time.sleep(0.02)
    return listener.getsockname()[1]


if __name__ == "__main__":
    serve(_start)
