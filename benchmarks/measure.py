"""Time a command in a process of its own."""

import subprocess
import sys
import time
from typing import NamedTuple

# The child reads its own peak, since the one that wait4 gives starts from this process's.
PROGRAM = """
import atexit, sys
atexit.register(lambda: print(*(l for l in open("/proc/self/status") if l.startswith("VmHWM")), file=sys.stderr))
import stagewise.__main__
"""


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def measure(*arguments: object) -> Measured:
    """Run `stagewise` with these arguments. Peak memory is as Linux reports it."""
    began = time.perf_counter()
    process = subprocess.run([sys.executable, "-c", PROGRAM, *map(str, arguments)], capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"stagewise {arguments} failed: {process.stderr}")
    return Measured(time.perf_counter() - began, int(process.stderr.split()[-2]) * 1024 / 1e9, process.stdout)
