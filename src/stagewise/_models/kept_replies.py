"""A server's replies, kept on disk as they come, so that a second try asks only for the rest."""

import hashlib
import json
import os
import threading
import time
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

# In seconds. After a longer time, the server may well have another model under the same name.
KEPT_FOR = 24 * 60 * 60


class KeptReplies:
    """The replies to one list of requests, by their places in it. They lie in the user's cache until it is whole."""

    def __init__(self, address: str, requests: list[Any]) -> None:
        folder = user_cache_path("stagewise") / "replies"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _remove_old_files(folder)
        job = hashlib.sha256(json.dumps([address, requests]).encode()).hexdigest()
        self.path = folder / f"{job[:32]}.jsonl"
        self.replies = _read(self.path)
        self._lock = threading.Lock()

    def add(self, place: int, reply: Any) -> None:
        # The line break comes first, so that a line that a kill cut short spoils no other.
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps({"place": place, "reply": reply, "time": time.time()}))
            file.flush()
            os.fsync(file.fileno())
            self.replies[place] = reply

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)


def _remove_old_files(folder: Path) -> None:
    for path in folder.glob(f"{'[0-9a-f]' * 32}.jsonl"):
        try:
            if time.time() - path.stat().st_mtime > KEPT_FOR:
                path.unlink()
        except FileNotFoundError:  # Another process has finished with it.
            continue


def _read(path: Path) -> dict[int, Any]:
    replies = {}
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if time.time() - record["time"] <= KEPT_FOR:
            replies[record["place"]] = record["reply"]
    return replies
