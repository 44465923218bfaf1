"""Measures the dashboard on a large experiment, which the real engine makes first.

    python benchmarks/dashboard.py [--trials 10000] [--results 100] [--storage DIR]

It needs Playwright, and Chromium on PATH. With --storage, the experiment is kept.
"""

import argparse
import contextlib
import json
import math
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, sync_playwright

from tunery import tune

REPEATS = 5
ADDED_TRIALS = 10
BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Notes when the table and curves were first on screen, which may be before the whole
# journal is read, and when the last curve of the last trial was.
WATCH_PAGE = """
window.times = {};
const look = () => {
  const now = Date.now() / 1000;
  if (window.drawn) times.first ??= now;
  if (window.done) return (times.whole = now);
  const has = (selector) => document.querySelector(selector);
  window.drawn = has("tbody tr") && has("[aria-busy]");
  window.done = drawn && !has("[aria-busy=true], .reading");
  requestAnimationFrame(look);
};
look();
"""


def train(config: dict[str, Any]) -> None:
    floor = 0.1 + 0.05 * (math.log10(config["lr"]) + 3) ** 2 + 0.3 * config["dropout"]
    for step in range(config["results"]):
        loss = (
            floor + 2 * math.exp(-step / (5 * config["layers"])) + random.gauss(0, 0.01)
        )
        tune.report({"loss": loss, "accuracy": math.exp(-loss)})


def build(path: Path, trials: int, results: int) -> None:
    space = {
        "lr": tune.loguniform(1e-5, 1e-1),
        "dropout": tune.uniform(0, 0.5),
        "layers": tune.randint(1, 7),
        "optimizer": tune.choice(["adam", "sgd", "lion"]),
        "results": results,
    }
    tune.Tuner(
        train,
        param_space=space,
        tune_config=tune.TuneConfig(
            metric="loss", mode="min", num_samples=trials, reuse_actors=True
        ),
        run_config=tune.RunConfig(
            name=path.name, storage_path=str(path.parent), verbose=0
        ),
    ).fit()


@contextlib.contextmanager
def serving(path: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "tunery", "dashboard", str(path), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def view(browser: Browser, path: Path) -> dict[str, float]:
    """Seconds from starting the command, and from a reload, until trials show."""
    times = {}
    with contextlib.closing(
        browser.new_page(viewport={"width": 1440, "height": 900})
    ) as page:
        page.add_init_script(WATCH_PAGE)
        started = time.time()
        with serving(path) as url:
            for origin in ("the command's start", "a reload"):
                page.goto(url)
                page.wait_for_function(
                    "() => times.whole", timeout=600_000, polling=200
                )
                seen = page.evaluate("times")
                times[f"first view, from {origin}"] = seen["first"] - started
                times[f"every trial drawn, from {origin}"] = seen["whole"] - started
                started = time.time()
    return times


def poll(url: str, name: str, cursor: str) -> tuple[str, int, float]:
    """Makes the page's three requests. Gives the new cursor, the bytes and the time."""
    base, query = url.split("/?")
    started, size = time.perf_counter(), 0
    for part in ("?", f"/trials?since={cursor}&", f"/curves?since={cursor}&"):
        with urllib.request.urlopen(
            f"{base}/api/experiments/{name}{part}{query}"
        ) as response:
            body = response.read()
        size += len(body)
    seconds = time.perf_counter() - started
    return json.loads(body)["cursor"], size, seconds


def measure_updates(path: Path, results: int) -> None:
    """Resumes the experiment, and adds trials while a slow one keeps it alive."""
    with serving(path) as url:
        _, size, _ = poll(url, path.name, "")
        print(f"everything: {size / 1e6:.1f} MB")
        base, query = url.split("/?")
        api = f"{base}/api/experiments/{path.name}"

        def call(part: str, body: bytes | None = None) -> Any:
            with urllib.request.urlopen(f"{api}{part}?{query}", body) as response:
                return json.load(response)

        with subprocess.Popen(
            [sys.executable, __file__, "--keep-alive", str(path)]
        ) as driver:
            try:
                while call("")["counts"]["running"] == 0:
                    time.sleep(0.1)
                cursor, _, _ = poll(url, path.name, "")
                costs = []
                for _ in range(ADDED_TRIALS):
                    call("/trials", b'{"config": {}}')
                    time.sleep(1)
                    cursor, size, seconds = poll(url, path.name, cursor)
                    costs.append((size, seconds))
            finally:
                call("/stop", b"")
                driver.wait()
    size, seconds = (statistics.median(column) for column in zip(*costs, strict=True))
    print(f"{results} new results: {size / 1e3:.1f} kB, {seconds * 1e3:.1f} ms")


def keep_alive(path: str) -> None:
    count = len(tune.ExperimentAnalysis(path).trials)

    def train_or_wait(config: dict[str, Any]) -> None:
        if int(tune.get_context().get_trial_id().split("_")[-1]) == count:
            time.sleep(3600)
        train(config)

    tune.Tuner.restore(path, train_or_wait, num_samples=count + 1).fit()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--results", type=int, default=100, help="per trial")
    parser.add_argument("--storage", type=Path)
    parser.add_argument("--keep-alive", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.keep_alive:
        return keep_alive(options.keep_alive)

    with tempfile.TemporaryDirectory() as scratch:
        path = (
            Path(options.storage or scratch).resolve()
            / f"{options.trials}x{options.results}"
        )
        if not path.exists():
            build(path, options.trials, options.results)
        print(
            f"{options.trials:,} trials, {options.trials * options.results:,} results"
        )
        with sync_playwright() as playwright:
            chromium = shutil.which("chromium") or shutil.which("chromium-browser")
            browser = playwright.chromium.launch(
                executable_path=chromium, args=BROWSER_FLAGS
            )
            runs = [view(browser, path) for _ in range(REPEATS)]
        for name in runs[0]:
            times = sorted(run[name] for run in runs)
            spread = f"{times[0]:.2f} to {times[-1]:.2f}"
            print(f"{name}: {statistics.median(times):.2f} s ({spread})")
        # Updates add trials, so they get a copy.
        measure_updates(
            Path(shutil.copytree(path, Path(scratch, "copy"))), options.results
        )


if __name__ == "__main__":
    main()
