"""How long work tells of its progress, and learns that it should stop."""

import json
from pathlib import Path


class Progress:
    """Shows nothing. The command line and the flows each bring their own, which may raise to stop the work."""

    def start(self, name: str, total: int, unit: str) -> None:
        pass

    def advance(self, name: str, amount: int = 1, note: str = "") -> None:
        pass


class FileProgress(Progress):
    """Carries progress from another process: that one reports into a file, and this one replays the new lines."""

    def __init__(self, path: Path) -> None:
        self.path, self._replayed = path, 0
        path.touch()

    def start(self, name: str, total: int, unit: str) -> None:
        self._write("start", name, total, unit)

    def advance(self, name: str, amount: int = 1, note: str = "") -> None:
        self._write("advance", name, amount, note)

    def _write(self, *call: object) -> None:
        with self.path.open("a") as file:
            print(json.dumps(call), file=file)

    def replay(self, progress: Progress) -> None:
        with self.path.open("rb") as file:
            file.seek(self._replayed)
            for line in file.read().split(b"\n")[:-1]:
                self._replayed += len(line) + 1
                method, *arguments = json.loads(line)
                getattr(progress, method)(*arguments)
