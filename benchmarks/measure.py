"""Time a command in a process of its own."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def measure(*arguments: object) -> Measured:
    """Run `stagewise` with these arguments. Peak memory is as Linux reports it."""
    command = [sys.executable, "-m", "stagewise", *map(str, arguments)]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed: {output}")
    return Measured(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9, output)
