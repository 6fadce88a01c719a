"""Time the reading and coding of large tables, and measure the memory."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from benchmark import Benchmark, parser

from prompt_opt.datasets import read_dataset
from prompt_opt.models import TableEncoder
from prompt_opt.study import Table

ROWS = 100_000


def write_table(kind: str, path: Path) -> None:
    """In pieces, so that writing does not set the peak of memory."""
    rng, n = np.random.default_rng(0), ROWS // 20
    for piece in range(20):
        if kind == "60 numbers":
            table = pd.DataFrame(rng.normal(size=(n, 60)).round(3)).add_prefix("x")
        else:
            words = np.char.add("w", (rng.zipf(1.2, (n, 40)) % 80_000).astype(str))
            each_once, regulars = np.arange(n // 2) + piece * n // 2, rng.zipf(1.1, n // 2) % 50_000
            customers = np.char.add("c", np.r_[each_once, regulars].astype(str))
            table = pd.DataFrame(
                {"text": list(map(" ".join, words)), "customer": customers, "size": rng.normal(size=n)}
            )
        tags = [" > ".join(f"t{k}" for k in rng.permutation(20)[: rng.integers(1, 4)]) for _ in range(n)]
        table.assign(tags=tags).to_csv(path, index=False, mode="a", header=not piece)


def reading(kind: str, reader: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        write_table(kind, path := Path(folder, "table.csv"))
        seconds = []
        for _ in range(3):
            began = time.perf_counter()
            if reader == "pandas.read_csv":
                width = pd.read_csv(path).shape[1] - 1
            else:
                data = read_dataset(path)
                width = data.X.shape[1]
                if reader != "read_dataset":
                    TableEncoder().fit_coded(data.X, data.columns)
                del data
            seconds.append(time.perf_counter() - began)
        return {"seconds": min(seconds), "file_mb": round(path.stat().st_size / 1e6), "width": width}


def main() -> None:
    bench, rows = Benchmark(parser(__doc__).parse_args(), "speed_reading"), []
    for kind, ours in (("60 numbers", "read_dataset"), ("text and 50,000 categories", "read_dataset and scaling")):
        for reader in ("pandas.read_csv", ours):
            found = bench.result(reading, kind, reader)
            seconds = found.get("failure") or f"{found['seconds']:.2f}"
            rows.append(
                [kind, reader, seconds, *(str(found.get(each, "")) for each in ("peak_mb", "file_mb", "width"))]
            )
    header = ["Table", "Reader", "Seconds", "Peak MB", "File MB", "Features"]
    table = Table(f"Reading a CSV file of {ROWS:,} rows", header, rows, ["The best of three runs.", bench.note])
    print(table)
    bench.publish(table.save(bench.args.out / "speed_reading"))


if __name__ == "__main__":
    main()
