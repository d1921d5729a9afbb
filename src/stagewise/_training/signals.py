"""Hold Ctrl-C and SIGTERM back until the weights are between two steps, and can be saved."""

import signal
import threading
import time
from typing import Any

# Some launchers send one signal twice. A repeat after this many seconds is the user's, and is obeyed at once.
REPEAT = 1


class HeldSignals:
    """`pending` is the signal that has come, or 0."""

    def __enter__(self) -> "HeldSignals":
        self.pending, self._since = 0, 0.0
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        handled = [number for number in numbers if signal.getsignal(number) not in (signal.SIG_IGN, None)]
        self._handlers: dict[int, Any] = {number: signal.signal(number, self._hold) for number in handled}
        return self

    def _hold(self, number: int, frame: object) -> None:
        if not self.pending:
            self.pending, self._since = number, time.monotonic()
        elif time.monotonic() > self._since + REPEAT:
            self.release(number)

    def release(self, number: int) -> None:
        """Let the signal do what it would have done. If the program's own handler returns, training goes on."""
        self.pending = number
        self.__exit__()
        self.__enter__()

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        number, self.pending = self.pending, 0
        if number:
            signal.raise_signal(number)
