"""What a fork server imports once, so that its workers need not.

It never imports the user's code, nor a library that is unsafe to fork (JAX,
TensorFlow): one call into CUDA would spoil every worker.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module

_LIBRARIES = frozenset({"numpy", "scipy", "pandas", "sklearn", "torch"})

# Importing these opens a display or terminal, or may reach CUDA or TensorFlow.
_UNSAFE = (
    "antigravity",
    "curses",
    "idlelib",
    "readline",
    "rlcompleter",
    "this",
    "tkinter",
    "turtle",
    "torch.utils.cpp_extension",
    "torch.utils.tensorboard",
    "torch.testing",
)

# Every optimizer imports it, which takes a second.
_PRIVATE_BUT_WANTED = frozenset({"torch._dynamo"})

# What trials use of Tunery, which imports its modules lazily.
_OWN = ("tunery.tune._session", "tunery.tune._checkpoint", "tunery.tune.trainable")


def safe_modules(names: Iterable[str]) -> list[str]:
    return [name for name in names if _is_safe(name)]


def _is_safe(name: str) -> bool:
    package = name.partition(".")[0]
    if package not in _LIBRARIES and package not in sys.stdlib_module_names:
        return False
    # A user's own `random.py` or `code.py` is not the standard library's.
    file = getattr(sys.modules.get(package), "__file__", None)
    if package not in _LIBRARIES and file and not _is_standard(file):
        return False
    is_private = name.startswith("_") or "._" in name
    return name in _PRIVATE_BUT_WANTED or not (is_private or name.startswith(_UNSAFE))


def _is_standard(file: str) -> bool:
    return file.startswith((sys.base_prefix, sys.base_exec_prefix))


def import_all(names: Iterable[str]) -> None:
    # Should PyTorch look for a GPU while it is imported, this keeps it away from CUDA.
    guard = "PYTORCH_NVML_BASED_CUDA_CHECK"
    is_ours = guard not in os.environ
    os.environ.setdefault(guard, "1")
    for name in (*_OWN, *names):
        # A worker that needs the module will meet the error itself, and report it.
        with suppress(Exception):
            import_module(name)
    if is_ours:
        del os.environ[guard]


def reseed() -> None:
    """Or every worker would draw the server's numbers. `random` reseeds itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
