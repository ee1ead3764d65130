"""A long-lived helper process, for code that may hang or crash, or that needs another Python.

The AllenNLP environment imports this file by its path, so it uses the standard library of Python 3.10 alone.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any


class ChildDied(Exception):
    pass


class Child:
    """Calls the function that `command` passes to `serve`. It starts on the first call, and again after a death."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        self.command, self.environment = command, {**os.environ, **(environment or {})}
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, *arguments: Any, timeout: float | None = None) -> Any:
        if self._process is None:
            self._process = subprocess.Popen(
                self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self.environment
            )
        process, deadline = self._process, time.monotonic() + (timeout or threading.TIMEOUT_MAX)
        assert process.stdin and process.stdout
        watchdog = threading.Timer(timeout or threading.TIMEOUT_MAX, process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            pickle.dump(arguments, process.stdin, 5)
            process.stdin.flush()
            succeeded, result = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            self.close()
            late = time.monotonic() >= deadline
            raise ChildDied(
                f"gave no answer in {timeout:g} s" if late else f"ended with status {process.returncode}"
            ) from error
        finally:
            watchdog.cancel()
        if not succeeded:
            raise result
        return result

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:  # closes the pipes, and waits
                pass

    __del__ = close


def serve(function: Callable[..., Any]) -> None:
    """Answer the parent's calls. However the parent ends, this process ends with it, even in the middle of a call."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the replies
    requests: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()

    def listen() -> None:
        with contextlib.suppress(EOFError):
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            reply = True, function(*requests.get())
        except Exception as error:
            reply = False, error
        pickle.dump(reply, replies, 5)
        replies.flush()
        del reply
