"""Hold Ctrl-C and SIGTERM back until the weights are between two steps, and can be saved."""

import signal
import threading
import time
from typing import Any, Self

# Some launchers send one signal twice. A repeat after this many seconds is the user's, and is obeyed at once.
REPEAT_SECONDS = 1


class HeldSignals:
    """A context in which Ctrl-C and SIGTERM wait until `release` is called, or until the context ends.

    Attributes:
        pending: The number of the signal that has come, or 0 if none has.
    """

    def __enter__(self) -> Self:
        self._start_holding()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_holding()

    def release(self, number: int) -> None:
        """Let the signal do what it would have done. If the program's own handler returns, training goes on."""
        self.pending = number
        self._stop_holding()
        self._start_holding()

    def _start_holding(self) -> None:
        """Take over each signal's handler, unless the signal is ignored or is handled outside Python."""
        self.pending = 0
        self._pending_since = 0.0
        self._previous_handlers: dict[int, Any] = {}
        if threading.current_thread() is not threading.main_thread():
            return  # Only the main thread may set a handler.
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._previous_handlers[number] = signal.signal(number, self._hold)

    def _hold(self, number: int, frame: object) -> None:
        """Handle a signal: keep the first for later, and obey one that the user repeats."""
        if not self.pending:
            self.pending = number
            self._pending_since = time.monotonic()
        elif time.monotonic() > self._pending_since + REPEAT_SECONDS:
            self.release(number)

    def _stop_holding(self) -> None:
        """Put the previous handlers back, and send them the pending signal if there is one."""
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
        pending = self.pending
        self.pending = 0
        if pending:
            signal.raise_signal(pending)
