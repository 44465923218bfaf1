"""The driver's one thread that calls Ray. No trial's message passes through it."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray import exceptions
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from tunery import _native
from tunery._backends.ray.actor import Surroundings, TuneryWorker, node_name

_ACTORS_PERIOD_S = 0.05
_NODES_PERIOD_S = 0.5


@dataclass
class _Placed:
    actor: Any
    group: Any
    node_id: Any
    #: A call that fails when the actor does.
    call: Any
    #: Resolves when Ray has reserved the group. `None` from then on.
    room: Any = None


def _resolved(references: dict[int, Any]) -> list[int]:
    """The workers whose reference has a value or an error by now."""
    workers = {it: worker for worker, it in references.items() if it is not None}
    if not workers:
        return []
    done, _ = ray.wait(list(workers), num_returns=len(workers), timeout=0)
    return [workers[it] for it in done]


class Placer(threading.Thread):
    def __init__(self, engine: _native.RayPlacer, surroundings: Surroundings) -> None:
        super().__init__(name="tunery-ray", daemon=True)
        self._engine = engine
        self._surroundings = surroundings
        self._actor_class: Any = ray.remote(TuneryWorker)
        self._placed: dict[int, _Placed] = {}
        self._numbers: dict[str, int] = {}
        self._nodes: list[tuple[int, str, dict[str, float]]] | None = None

    def run(self) -> None:
        try:
            self._serve()
        except Exception as error:
            self._engine.broken(
                f"a call to Ray failed: {type(error).__name__}: {error}"
            )
        finally:
            for worker in list(self._placed):
                with suppress(Exception):
                    self._release(worker)
            self._engine.close()

    def _serve(self) -> None:
        nodes_due = 0.0
        while (orders := self._engine.orders(_ACTORS_PERIOD_S)) is not None:
            # Any other call would start a new Ray.
            if not ray.is_initialized():
                self._placed.clear()
                return self._engine.broken("Ray was shut down during the experiment")
            for worker, start in orders:
                if start is None:
                    self._release(worker)
                else:
                    self._start(worker, *start)
            if time.monotonic() >= nodes_due:
                self._report_nodes()
                nodes_due = time.monotonic() + _NODES_PERIOD_S
            for worker in _resolved({n: it.room for n, it in self._placed.items()}):
                self._placed[worker].room = None
                self._engine.placed(worker)
            for worker in _resolved({n: it.call for n, it in self._placed.items()}):
                self._explain(worker)

    def _start(
        self, worker: int, ticket: str, bundles: list[dict[str, float]], strategy: str
    ) -> None:
        """A group that Ray cannot place yet is demand for its autoscaler."""
        own, group, options = dict(bundles[0]), None, {}
        if any(bundles):
            group = placement_group([it for it in bundles if it], strategy)
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(
                group, 0 if own else -1, placement_group_capture_child_tasks=True
            )
        placed = self._placed[worker] = _Placed(None, group, None, None)
        placed.actor = self._actor_class.options(
            num_cpus=own.pop("CPU", 0),
            num_gpus=own.pop("GPU", 0),
            memory=own.pop("memory", None),
            resources=own,
            **options,
        ).remote()
        placed.node_id = placed.actor.node_id.remote()
        placed.call = placed.actor.run.remote(ticket, worker, self._surroundings)
        if group is None:
            self._engine.placed(worker)
        else:
            placed.room = group.ready()

    def _release(self, worker: int) -> None:
        if placed := self._placed.pop(worker, None):
            if placed.actor is not None:
                ray.kill(placed.actor)
            if placed.group is not None:
                remove_placement_group(placed.group)

    def _report_nodes(self) -> set[str]:
        """Gives the ids of those that are alive."""
        alive = {it["NodeID"]: it for it in ray.nodes() if it["Alive"]}
        nodes = sorted(
            (
                self._numbers.setdefault(node_id, len(self._numbers)),
                node_name(node["NodeManagerHostname"], node_id),
                node["Resources"],
            )
            for node_id, node in alive.items()
        )
        if nodes != self._nodes:
            self._nodes = nodes
            self._engine.set_nodes(nodes)
        return set(alive)

    def _explain(self, worker: int) -> None:
        placed = self._placed[worker]
        call, placed.call = placed.call, None
        try:
            ray.get(call)
        except (exceptions.RayTaskError, exceptions.RuntimeEnvSetupError) as error:
            self._refuse(worker, getattr(error, "cause", error))
        except exceptions.ActorUnavailableError:
            # Ray does not know yet what has become of it.
            placed.call = placed.actor.node_id.remote()
        except exceptions.RayError as error:
            if getattr(error, "actor_init_failed", False):
                self._refuse(worker, error)
            elif self._went_with_its_node(placed, error):
                self._engine.lost(worker)
            else:
                self._engine.died(worker, str(error))

    def _refuse(self, worker: int, error: object) -> None:
        self._engine.unfit(
            worker,
            f"a Ray actor cannot be a worker: {error}\nEvery node needs the driver's "
            "versions of Python and Tunery, and a way to reach the driver",
        )

    def _went_with_its_node(self, placed: _Placed, error: Exception) -> bool:
        alive = self._report_nodes()
        try:
            is_gone = ray.get(placed.node_id, timeout=0) not in alive
        except exceptions.RayError:
            is_gone = "its node" in str(error)
        return is_gone or bool(getattr(error, "preempted", False))
