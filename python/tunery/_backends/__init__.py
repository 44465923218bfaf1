"""Back ends start an experiment's workers. Each is a module here with a `connect`."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from tunery import _native

if TYPE_CHECKING:
    from tunery._objects import ObjectTable
    from tunery._worker.launch import LaunchOptions

_NAMES = ("local", "ray", "slurm")


@dataclass(frozen=True)
class Settings:
    """The arguments of `tunery.init`."""

    address: str | None = None
    num_cpus: float | None = None
    num_gpus: float | None = None
    resources: dict[str, float] = field(default_factory=dict)
    ray_options: dict[str, Any] = field(default_factory=dict)
    driver_address: str | None = None
    node_timeout_s: float | None = None
    is_from_init: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        _native.check_network(self.network)

    @property
    def network(self) -> tuple[str | None, float | None]:
        return self.driver_address, self.node_timeout_s

    @property
    def shows_trial_output(self) -> bool:
        return bool(self.ray_options.get("log_to_driver", True))

    def refuse_ray_options(self, backend: str) -> None:
        """For a back end other than Ray. Options of Ray's daemons have nothing to do."""
        if self.address not in (None, "local"):
            raise ValueError(
                f"address={self.address!r} is for the Ray back end; "
                'remove it, or pass backend="ray"'
            )
        harmless = {
            "_temp_dir",
            "configure_logging",
            "ignore_reinit_error",
            "include_dashboard",
            "log_to_driver",
            "object_store_memory",
        }
        if refused := sorted(self.ray_options.keys() - harmless):
            raise ValueError(
                f"tunery.init() got {', '.join(refused)}, which the {backend} back end "
                'does not take; remove it, or run on Ray with backend="ray"'
            )


class Backend(Protocol):
    """Lasts from `init` to `shutdown`; without `init`, for one experiment."""

    settings: Settings

    def resources(self) -> dict[str, float]:
        """The total of every resource."""

    def make_launcher(
        self, trainable: Any, objects: ObjectTable, options: LaunchOptions
    ) -> _native.Launcher:
        """A launcher for one run of an experiment."""

    def close(self) -> None: ...


def connect(name: str | None, settings: Settings) -> Backend:
    """The back end of that name, else the address's, else `TUNERY_BACKEND`'s."""
    source = "backend"
    if name is None and settings.address not in (None, "local"):
        name = "ray"
    if name is None:
        source, name = "TUNERY_BACKEND", os.environ.get("TUNERY_BACKEND") or "local"
    if name not in _NAMES:
        raise ValueError(f"{source} must be one of {', '.join(_NAMES)}, not {name!r}")
    backend: Backend = import_module(f"{__name__}.{name}").connect(settings)
    return backend
