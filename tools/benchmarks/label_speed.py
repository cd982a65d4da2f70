"""How quickly the page of `dela label` answers, in Chromium, while its model trains.

Run `python -m tools.benchmarks.label_speed`. It needs `DELA_DATA`.
"""

import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright

from tools.benchmarks.corpora import DATA
from tools.benchmarks.measure import dela_command, report

ROWS, TAGS, DECISIONS, CORRECTIONS = 100_000, 1000, 60, 3
# The time from the key to the frame that shows the next row.
_NEXT_ROW = """async () => {
  const row = document.querySelector("#row"), before = row.dataset.key, started = performance.now();
  row.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
  while (row.dataset.key === before) await new Promise((resolve) => setTimeout(resolve, 1));
  await new Promise(requestAnimationFrame);
  return performance.now() - started;
}"""


@contextmanager
def opened(page: Page, rows: Path, tags: Path) -> Iterator[float]:
    """Start the command, and give the seconds until the page shows its first row."""
    flags = ("--label-descriptions", tags, "--out", rows.with_stem(f"{rows.stem}-out"), "--port", 0)
    started, command = time.perf_counter(), dela_command("label", rows, *flags)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            page.goto(
                next(filter(None, (re.search(r"http\S+/", s) for s in server.stderr or ())))[0]
            )
            page.wait_for_selector("#tags input")
            yield time.perf_counter() - started
        finally:
            server.kill()


def decisions(page: Page, count: int) -> list[float]:
    """Confirm rows as they come, and return the milliseconds that each took."""
    times = []
    for _ in range(count):
        times.append(page.evaluate(_NEXT_ROW))
        time.sleep(0.3)
    return times


def large(page: Page, folder: Path) -> dict[str, float]:
    """Make rows of two banking messages each, and tags of two of their words."""
    random, texts = np.random.default_rng(0), pd.read_csv(DATA / "text/banking_train.csv")["text"]
    pairs = random.choice(texts, (ROWS, 2))
    pd.DataFrame({"text": map(" ".join, pairs)}).to_csv(rows := folder / "large.csv", index=False)
    words = sorted(set(re.findall("[a-z]{5,}", " ".join(texts))))
    names = sorted({" ".join(random.choice(words, 2)) for _ in range(2 * TAGS)})[::2][:TAGS]
    (tags := folder / "tags.txt").write_text("\n".join([*names, *words][:TAGS]))
    with opened(page, rows, tags) as seconds:
        times = decisions(page, DECISIONS)
    return {"up_seconds": seconds, "median_ms": statistics.median(times), "worst_ms": max(times)}


def banking(page: Page, folder: Path) -> dict[str, float]:
    """After 60 decisions, time how long it takes until the suggestions follow from one more."""
    pd.read_csv(DATA / "text/banking_train.csv")[["text"]].to_csv(
        rows := folder / "b.csv", index=False
    )
    with opened(page, rows, DATA / "text/banking_labels.csv"):
        times, done = [], 0
        for count in (0, DECISIONS, *[1] * CORRECTIONS):
            started, done = time.perf_counter(), done + len(decisions(page, count))
            page.wait_for_selector(
                f"#status[data-current=true]:text(' {done or 'alone'}')", timeout=600_000
            )
            times.append(time.perf_counter() - started)
    return {"first_model_seconds": times[0], "correction_seconds": max(times[-CORRECTIONS:])}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        report(
            "label_speed",
            {"large": large(tab, Path(scratch)), "banking": banking(tab, Path(scratch))},
        )
