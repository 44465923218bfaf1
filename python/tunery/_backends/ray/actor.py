"""What runs in each Ray actor."""

from __future__ import annotations

import atexit
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import NamedTuple

import ray

from tunery import _native
from tunery._backends.ray.sentry import post_sentry


class Surroundings(NamedTuple):
    """The driver's, which a worker takes on as far as its node has them."""

    import_path: list[str]
    directory: str
    runs_commands: bool


def node_name(hostname: str, node_id: str) -> str:
    """One machine may be several of Ray's nodes."""
    return f"{hostname} ({node_id[:8]})"


class TuneryWorker:
    def node_id(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def run(self, ticket: str, worker: int, surroundings: Surroundings) -> None:
        """Never returns: the driver has the actor killed once its worker has ended."""
        node = node_name(socket.gethostname(), self.node_id())
        # Ray's handler would make a node's shutdown an exception of the trial's.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if surroundings.runs_commands:
            from tunery.__main__ import own_command

            _native.supervise_worker(ticket, worker, node, [*own_command(), "worker"])
        else:
            self._sentry = post_sentry()
            _adopt(surroundings)
            _work(*_native.host_worker(ticket, worker, node))
        threading.Event().wait()


def _adopt(surroundings: Surroundings) -> None:
    # Last, so that what the node and a runtime environment provide comes first.
    sys.path += [it for it in surroundings.import_path if it not in sys.path]
    if not ray.get_runtime_context().runtime_env.get("working_dir"):
        with suppress(OSError):
            os.chdir(surroundings.directory)


def _work(session: _native.WorkerSession, payload: int, link: int) -> None:
    from tunery._worker.main import reside

    # A trial's exit handlers run while the actor is still Ray's.
    atexit.unregister(ray.shutdown)
    reside(session, payload)
    with suppress(OSError), socket.socket(fileno=link) as own_end:
        own_end.shutdown(socket.SHUT_RDWR)
