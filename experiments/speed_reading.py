"""Time the reading and coding of large tables, and measure the memory."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.datasets import make_tickets, read_dataset
from prompt_opt.datasets.reading import Reading, read_examples
from prompt_opt.models import TableEncoder
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, in_turn, parser

ROWS = 100_000


def write_table(kind: str, path: Path) -> None:
    """In pieces, so that writing does not set the peak of memory."""
    rng = np.random.default_rng(0)
    n = ROWS // 20
    for piece in range(20):
        if kind == "60 numbers":
            table = pd.DataFrame(rng.normal(size=(n, 60)).round(3)).add_prefix("x")
        else:
            words = np.char.add("w", (rng.zipf(1.2, (n, 40)) % 80_000).astype(str))
            each_once = np.arange(n // 2) + piece * n // 2
            regulars = rng.zipf(1.1, n // 2) % 50_000
            customers = np.char.add("c", np.r_[each_once, regulars].astype(str))
            table = pd.DataFrame(
                {"text": list(map(" ".join, words)), "customer": customers, "size": rng.normal(size=n)}
            )
        tags = [" > ".join(f"t{k}" for k in rng.permutation(20)[: rng.integers(1, 4)]) for _ in range(n)]
        table.assign(tags=tags).to_csv(path, index=False, mode="a", header=not piece)


def reading(kind: str, reader: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        write_table(kind, path := Path(folder, "table.csv"))

        def ours() -> int:
            if reader == "read_dataset":
                return read_dataset(path).X.shape[1]
            return TableEncoder().fit_transform(read_examples(path, Reading.of()).X).shape[1]

        (seconds, plain), (width, _) = in_turn(ours, lambda: pd.read_csv(path).shape)
        return {"seconds": seconds, "pandas": plain, "file_mb": round(path.stat().st_size / 1e6), "width": width}


def _measured(*arguments: object) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a new Python."""
    child = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, used = os.wait4(child.pid, 0)
    if status:
        raise OSError("the command failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def predicting(name: str, copies: int) -> dict[str, Any]:
    """`prompt-opt predict` on so many copies of 200 tickets, each time in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        model, path = Path(folder, "model"), Path(folder, "new.csv")
        make_tickets(200).to_csv(path, index=False)
        _measured("-m", "prompt_opt", "fit", path, "--out", model)
        rows = path.read_text().partition("\n")[2]
        with open(path, "a") as stream:
            stream.writelines([rows] * (copies - 1))
        commands = (["-m", "prompt_opt", "predict", model, path], ["-c", "import pandas, sklearn"])
        runs = [[_measured(*command) for command in commands] for _ in range(7 if copies == 1 else 1)]
        (seconds, peak), (imports, _) = np.median(runs, axis=0)
        return {"seconds": seconds, "imports": imports, "peak_mb": round(peak), "file_mb": path.stat().st_size / 1e6}


def predicting_table(bench: Benchmark) -> Table:
    rows = []
    for copies in (1, 1000, 5000):
        found = bench.result(predicting, "tickets", copies)
        cells = [
            format(found[each], ".3g") for each in ("file_mb", "seconds", "imports", "peak_mb") if "seconds" in found
        ]
        rows.append([f"{200 * copies:,}", *(cells or [found["failure"], "", "", ""])])
    header = ["Rows", "File MB", "Seconds", "Importing pandas and scikit-learn", "Peak MB"]
    return Table("prompt-opt predict, from a cold start", header, rows, ["CPU time of the whole process."])


def main() -> None:
    bench = Benchmark(parser(__doc__).parse_args(), "speed_reading")
    rows = []
    for kind, ours in (("60 numbers", "read_dataset"), ("text and 50,000 categories", "read_dataset and scaling")):
        found = bench.result(reading, kind, ours)
        times = [found.get("failure") or f"{found[each]:.2f}" for each in ("seconds", "pandas")]
        rows.append(
            [
                kind,
                ours.replace("read_dataset", "reading"),
                *times,
                *(str(found.get(each, "")) for each in ("peak_mb", "file_mb", "width")),
            ]
        )
    header = ["Table", "Timed", "Seconds", "Seconds of pandas", "Peak MB", "File MB", "Features"]
    notes = ["Medians of up to five runs, made in turn.", bench.note]
    table = Table(f"Reading a CSV file of {ROWS:,} rows", header, rows, notes)
    print(*(tables := [table, predicting_table(bench)]), sep="\n\n")
    bench.publish(save_tables(tables, bench.args.out / "speed_reading"))


if __name__ == "__main__":
    main()
