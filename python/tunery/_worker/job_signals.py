"""Notices a signal to end that a trial's own handler has caught.

Such a trial exits, raises or returns early, and neither has completed nor failed if the
signal went to the whole job.
"""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress

_ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
#: For the driver's signal to follow, and the driver's grace time for a function to pass.
_DRIVER_S = 3.5


class JobSignals:
    """Python writes the number of every signal that it handles to its wake-up file."""

    def __init__(self) -> None:
        self._heard, self._wakeup = os.pipe()
        os.set_blocking(self._heard, False)
        os.set_blocking(self._wakeup, False)
        os.register_at_fork(after_in_child=_stop_listening)

    def listen(self) -> None:
        """Before each trial, since an event loop of the last may have taken the file."""
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)

    def take(self) -> signal.Signals | None:
        """The one that was caught since the last call, if any."""
        try:
            numbers = os.read(self._heard, 1 << 16)
        except OSError:
            return None
        return next((number for number in _ENDING if number in numbers), None)


def await_driver() -> None:
    """A driver that was signalled too ends this process meanwhile, as interrupted."""
    handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    time.sleep(_DRIVER_S)
    signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)


def _stop_listening() -> None:
    with suppress(ValueError):
        signal.set_wakeup_fd(-1)
