"""One large checkpoint to a disk and to MinIO, beside the plain tools that copy it."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

from scale import peak_memory
from tuners import fit

KEY = "benchmark"
ROUNDS = 3


def write_source(directory: str, megabytes: int) -> Path:
    source = Path(directory, "source")
    source.mkdir()
    with open(source / "weights", "wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(1 << 20))
    os.sync()
    return source


def timed(*commands: list[Any]) -> float:
    start = time.perf_counter()
    for command in commands:
        subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def stored(tune: Any, storage: str, source: Path) -> tuple[float, int]:
    """The seconds of a whole `fit()`, and the bytes of the driver's and the worker's memory."""

    def save(config: dict[str, Any]) -> None:
        tune.report({"loss": 0}, checkpoint=tune.Checkpoint.from_directory(source))
        tune.report({"loss": 0, "memory": peak_memory()})

    results, seconds = fit(tune, storage, save)
    return seconds, peak_memory() + results[0].metrics["memory"]


def compared(
    tune: Any, storage: str, source: Path, tool: str, copy: Callable[[int], float]
) -> dict[str, float]:
    """Medians of rounds in which the two take turns, since a disk's speed drifts."""
    rounds = []
    for number in range(ROUNDS):
        os.sync()
        plain = copy(number)
        os.sync()
        rounds.append((plain, *stored(tune, f"{storage}/{number}", source)))
    plain, seconds, memory = zip(*rounds, strict=True)
    return {
        "s": median(seconds),
        f"s for {tool}": median(plain),
        "× that time": median(seconds) / median(plain),
        "MB of memory, driver and worker": max(memory) / 1e6,
    }


def to_disk(tune: Any, directory: str, megabytes: int) -> dict[str, float]:
    source = write_source(directory, megabytes)

    def copy(number: int) -> float:
        return timed(["cp", "-r", source, f"{directory}/copy{number}"], ["sync"])

    return compared(tune, f"{directory}/runs", source, "cp and sync", copy)


@contextmanager
def minio(directory: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {
        **os.environ,
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": KEY,
        "MINIO_UPDATE": "off",
    }
    command = [
        "minio",
        "server",
        f"{directory}/minio",
        "--address",
        f"127.0.0.1:{port}",
    ]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL
    ) as server:
        try:
            for _ in range(600):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


def to_minio(tune: Any, directory: str, megabytes: int) -> dict[str, float]:
    if not (shutil.which("minio") and shutil.which("mc")):
        raise SystemExit(
            "needs minio and mc (conda-forge's minio-server and minio-client) on PATH"
        )
    source = write_source(directory, megabytes)
    with minio(directory) as address:
        os.environ.update(
            AWS_ACCESS_KEY_ID=KEY,
            AWS_SECRET_ACCESS_KEY=KEY,
            AWS_REGION="us-east-1",
            AWS_ENDPOINT_URL=f"http://{address}",
            MC_HOST_local=f"http://{KEY}:{KEY}@{address}",
            MC_CONFIG_DIR=f"{directory}/mc",
        )
        timed(["mc", "ready", "local"], ["mc", "mb", "local/bench"])

        def copy(number: int) -> float:
            return timed(["mc", "cp", source / "weights", f"local/bench/copy{number}"])

        return compared(tune, "s3://bench/runs", source, "mc cp", copy)
