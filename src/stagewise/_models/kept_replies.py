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
# A file is named by this many hexadecimal digits of the digest of its requests.
_NAME_LENGTH = 32


class KeptReplies:
    """The replies to one list of requests, by their places in it. They lie in the user's cache until it is whole."""

    def __init__(self, address: str, requests: list[Any]) -> None:
        folder = user_cache_path("stagewise") / "replies"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _remove_old_files(folder)
        job = json.dumps([address, requests])
        digest = hashlib.sha256(job.encode()).hexdigest()
        self.path = folder / f"{digest[:_NAME_LENGTH]}.jsonl"
        self.replies = _read_recent_replies(self.path)
        self._lock = threading.Lock()

    def add(self, place: int, reply: Any) -> None:
        """Keep the reply to the request at this place. Several threads may call this at once."""
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            record = {"place": place, "reply": reply, "time": time.time()}
            # The line break comes first, so that a line that a kill cut short spoils no other.
            file.write("\n" + json.dumps(record))
            file.flush()
            os.fsync(file.fileno())
            self.replies[place] = reply

    def discard(self) -> None:
        """Remove the replies from the disk."""
        self.path.unlink(missing_ok=True)


def _remove_old_files(folder: Path) -> None:
    digest_pattern = "[0-9a-f]" * _NAME_LENGTH
    for path in folder.glob(f"{digest_pattern}.jsonl"):
        try:
            if time.time() - path.stat().st_mtime > KEPT_FOR:
                path.unlink()
        except FileNotFoundError:  # Another process has finished with it.
            continue


def _read_recent_replies(path: Path) -> dict[int, Any]:
    """Return a file's replies by their places, without those that are too old or were cut short."""
    if not path.exists():
        return {}
    replies = {}
    for line in path.read_text(encoding="utf-8").splitlines():
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if time.time() - record["time"] <= KEPT_FOR:
            replies[record["place"]] = record["reply"]
    return replies
