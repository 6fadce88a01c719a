"""Time the reading and coding of large tables, and measure the memory."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.datasets import read_dataset
from prompt_opt.datasets.reading import Reading, read_examples
from prompt_opt.models import TableEncoder
from prompt_opt.study import Table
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
    print(table)
    bench.publish(table.save(bench.args.out / "speed_reading"))


if __name__ == "__main__":
    main()
