"""Compares a sweep of `sh -c` trials that do nothing with `xargs -P2`.

    python benchmarks/commands.py [--trials 5000] [--repeats 3] [--storage DIRECTORY]

Both times cover the whole process, and the sweep writes all its default files.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

WORKERS = 2
NOTHING = ["sh", "-c", ":"]


def seconds_of(command: Sequence[str | Path], stdin: str = "") -> float:
    start = time.perf_counter()
    subprocess.run(
        command, input=stdin, text=True, check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - start


def measure(
    trials: int = 5000,
    repeats: int = 3,
    storage: Path | None = None,
    tunery: Sequence[str] = (sys.executable, "-m", "tunery"),
) -> dict[str, float]:
    """Median trials a second of `xargs` and `tunery`, run in turn, and the `ratio`."""
    sweep = {
        "command": [*NOTHING, "{x}"],
        "num_samples": trials,
        "space": {"x": {"uniform": [0, 1]}},
    }
    rates: dict[str, list[float]] = {"xargs": [], "tunery": []}
    with tempfile.TemporaryDirectory(dir=storage) as directory:
        path = Path(directory, "sweep.json")
        path.write_text(json.dumps(sweep))
        run = [
            *tunery,
            "run",
            path,
            "--storage-path",
            directory,
            f"--num-cpus={WORKERS}",
        ]
        xargs = ["xargs", f"-P{WORKERS}", "-n1", *NOTHING]
        for _ in range(repeats):
            rates["xargs"].append(trials / seconds_of(xargs, "0.5\n" * trials))
            rates["tunery"].append(trials / seconds_of(run))
        assert len(list(Path(directory).glob("*/*/params.json"))) == trials * repeats
    medians = {name: statistics.median(values) for name, values in rates.items()}
    return {**medians, "ratio": medians["tunery"] / medians["xargs"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--storage", type=Path, help="where to write; by default, a temporary place"
    )
    parser.add_argument(
        "--tunery", help="an executable to measure in place of python -m tunery"
    )
    args = parser.parse_args()
    tunery = [args.tunery] if args.tunery else [sys.executable, "-m", "tunery"]
    rates = measure(args.trials, args.repeats, args.storage, tunery)
    print(f"xargs -P{WORKERS}   {rates['xargs']:6.0f} trials a second")
    print(f"tunery run  {rates['tunery']:6.0f} trials a second")
    print(f"ratio       {rates['ratio']:6.2f}")


if __name__ == "__main__":
    main()
