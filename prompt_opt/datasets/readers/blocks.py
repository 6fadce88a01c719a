"""A file of any length as small files of whole rows, each under the same head."""

import io
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

from prompt_opt.common.extras import extra
from prompt_opt.datasets.readers.delimited import (
    ONE_COLUMN,
    lines_of,
    records,
    separator_and_head,
    with_stray_quotes_escaped,
)
from prompt_opt.datasets.readers.files import MAX_BYTES, DataError, Writing, arrived, decoded
from prompt_opt.datasets.readers.formats import File

BLOCK_BYTES = 1 << 22
BLOCK_CELLS = 1 << 19  # of Parquet


def _whole_rows(text: str, separator: str | None) -> int:
    """The length of the text's whole rows. The last may be cut short, even at a line's end if that is in quotes."""
    whole_lines = text[: text.rfind("\n") + 1]
    if separator is None or '"' not in text:
        return len(whole_lines)
    # One more line is the last record, unless an open quote takes it in.
    ((last_line, _),) = deque(records(with_stray_quotes_escaped(whole_lines + ".", separator), separator), maxlen=1)
    return sum(map(len, islice(lines_of(text), last_line - 1)))


def _text_blocks(start: File, stream: IO[bytes], may_be_one_column: bool) -> Iterator[File]:
    pieces = decoded(
        chain([start.content], iter(partial(arrived, stream, BLOCK_BYTES), b""), [b""]), start.writing.encoding
    )
    pending = next(pieces)
    writing = replace(start.writing, encoding="utf-8")
    separator = None
    head = ""
    if start.kind == "csv":
        separator, found, first_line = separator_and_head(
            pending[: pending.rfind("\n") + 1] or pending, writing, may_be_one_column
        )
        head = "".join(islice(lines_of(pending), first_line - 1))
        writing = replace(writing, header_rows=found.n_rows)
    elif start.kind == "arff":
        while not (declared := re.search(r"(?im)^[ \t]*@data.*\n", pending)) and (more := next(pieces, "")):
            pending += more
        head = pending[: declared.end() if declared else None]
    elif start.kind == "svmlight" and (counts := re.match(r" *\d+ +\d+ +\d+ *\n", pending)):
        head = counts[0]
    pending = pending[len(head) :]
    skipped = 0
    is_empty = True
    for piece in chain([""], pieces, [None]):
        pending += piece or ""
        end = len(pending) if piece is None else _whole_rows(pending, separator)
        rows = pending[:end]
        count = rows.count("\n")
        if start.kind == "svmlight":  # its first line counts the rows
            head = re.sub(r"\d+", str(count + (not rows.endswith("\n"))), head, count=1)
        has_rows = rows.strip(" \n") or (rows and (separator == ONE_COLUMN or start.kind == "svmlight"))
        if has_rows or (piece is None and is_empty):  # a file with no rows gets its reader's error
            yield replace(start, content=(head + rows).encode(), writing=writing, skipped=skipped)
            is_empty = False
        skipped += count
        pending = pending[end:]
        if len(pending) > MAX_BYTES:
            raise DataError(f"a row is past the limit of {MAX_BYTES:,} bytes")


def _parquet_blocks(start: File) -> Iterator[File]:
    parquet = extra("parquet", "Reading Parquet", "pyarrow.parquet")
    file = parquet.ParquetFile(start.path)
    skipped = 0
    for batch in file.iter_batches(max(1, BLOCK_CELLS // max(file.metadata.num_columns, 50))):
        with parquet.ParquetWriter(content := io.BytesIO(), batch.schema, compression=None) as writer:
            writer.write_batch(batch)
        yield replace(start, content=content.getvalue(), skipped=skipped)
        skipped += len(batch)


def blocks(path: str | Path, writing: Writing, may_be_one_column: bool) -> Iterator[File]:
    """A short file is one block, and so is a workbook, a file of matrices or one JSON array."""
    with File.begun(path, writing, BLOCK_BYTES) as (start, stream):
        is_lines = start.kind in ("csv", "jsonl", "fasttext", "arff", "svmlight")
        is_array = start.kind == "jsonl" and start.content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
        is_long = len(start.content) == BLOCK_BYTES
        if (is_long or not start.path.is_file()) and is_lines and not is_array:
            found = _text_blocks(start, stream, may_be_one_column)
        elif is_long and start.kind == "parquet" and start.path.suffix.lower() in (".parquet", ".pq"):
            found = _parquet_blocks(start)
        else:
            yield start.completed(stream)
            return
        with start.named_in_errors():
            yield from found
