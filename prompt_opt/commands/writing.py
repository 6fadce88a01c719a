"""A table that comes in pieces, written in the format that its file's name says."""

import gzip
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from prompt_opt.common.output import check_output, csv_text, write_atomically
from prompt_opt.datasets.readers.files import DECOMPRESSORS
from prompt_opt.datasets.readers.formats import FORMATS

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = (".json", ".jsonl", ".ndjson")
_OTHER_FORMATS = {*FORMATS, *DECOMPRESSORS, ".xls", ".ods", ".feather", ".arrow", ".npy", ".pkl", ".h5", ".zst", ".xml"}


def _suffix(out: str | Path) -> str:
    return Path(str(out).lower().removesuffix(".gz")).suffix


def check_table_output(out: str | Path, *inputs: str | Path) -> None:
    if _suffix(out) in _OTHER_FORMATS - {*_SEPARATORS, *_JSON}:
        raise ValueError(f"Cannot write {out} in that format. Give .csv, .tsv, .json or .jsonl, with or without .gz.")
    check_output(out, *inputs)


def as_text(tables: Iterable[pd.DataFrame], suffix: str = ".csv") -> Iterator[str]:
    for place, table in enumerate(tables):
        header = list(table.columns)
        rows = table.astype(object).to_numpy().tolist()
        if suffix not in _JSON:
            yield csv_text(rows if place else [header, *rows], _SEPARATORS.get(suffix, ","))
            continue
        objects = [json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) for row in rows]
        if suffix == ".json":
            yield (",\n" if place else "[") + ",\n".join(objects)
        else:
            yield "".join(line + "\n" for line in objects)
    if suffix == ".json":
        yield "]\n"


def write_table(out: str | Path, tables: Iterable[pd.DataFrame]) -> None:
    pieces = as_text(tables, _suffix(out))
    if str(out).lower().endswith(".gz"):  # gzip's members, one after another, are one file
        write_atomically(out, (gzip.compress(piece.encode(), 6, mtime=0) for piece in pieces))
    else:
        write_atomically(out, pieces)
