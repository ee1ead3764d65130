"""Decoding in helper processes: several videos at once, and a hang or a crash costs one video."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import LifoQueue
from typing import Any

from livlr.extractors.child import Child, ChildDied, serve
from livlr.pipeline.video.clips import UnreadableVideo


class Decoders:
    def __init__(self, timeout: float, workers: int | None = None) -> None:
        self.timeout = timeout
        self.workers = workers or min(8, os.cpu_count() or 1)
        self._children = [
            Child([sys.executable, "-P", "-m", __name__], {"OMP_NUM_THREADS": "1"}) for _ in range(self.workers)
        ]
        self._idle: LifoQueue[Child] = LifoQueue()
        for child in self._children:
            self._idle.put(child)

    def call[R](self, function: Callable[..., R], *arguments: Any) -> R:
        child = self._idle.get()
        try:
            return child(function, *arguments, timeout=self.timeout)
        except ChildDied as error:
            raise UnreadableVideo(f"the decoder {error} (its time limit is frames.timeout)") from error
        except (ValueError, ArithmeticError, LookupError, MemoryError) as error:  # a library tripped on an odd file
            raise UnreadableVideo(f"the decoder failed on it ({error!r})") from error
        finally:
            self._idle.put(child)

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R | UnreadableVideo]:
        """Results in order. Only one item a worker is read ahead, so that few clips are ever in memory."""
        pending: deque[Future[R | UnreadableVideo]] = deque()
        abandoned = threading.Event()

        def attempt(item: T) -> R | UnreadableVideo:
            try:
                return UnreadableVideo("stopped") if abandoned.is_set() else self.call(function, item)
            except UnreadableVideo as error:
                return error

        with ThreadPoolExecutor(self.workers) as threads:
            try:
                for item in items:
                    pending.append(threads.submit(attempt, item))
                    if len(pending) > self.workers:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            except BaseException:
                abandoned.set()
                self.close()  # or leaving the block would wait for a slow decode that nobody wants
                raise

    def close(self) -> None:
        for child in self._children:
            child.close()


if __name__ == "__main__":
    serve(lambda function, *arguments: function(*arguments))
