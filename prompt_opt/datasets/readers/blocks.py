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
from prompt_opt.datasets.readers.delimited import Dialect, dialect_and_head, lines_of, records
from prompt_opt.datasets.readers.files import MAX_BYTES, DataError, Writing, decoded
from prompt_opt.datasets.readers.formats import File

BLOCK_BYTES = 1 << 22
BLOCK_CELLS = 1 << 19  # of Parquet


def _whole_rows(text: str, dialect: Dialect | None) -> int:
    """The length of the text before its last row, which may be cut short."""
    if dialect is None or '"' not in text:
        return text.rfind("\n") + 1
    ((last_line, _),) = deque(records(text, dialect), maxlen=1)
    return sum(map(len, islice(lines_of(text), last_line - 1)))


def _text_blocks(start: File, stream: IO[bytes], may_be_one_column: bool) -> Iterator[File]:
    pieces = decoded(
        chain([start.content], iter(partial(stream.read, BLOCK_BYTES), b""), [b""]), start.writing.encoding
    )
    pending = next(pieces)
    writing = replace(start.writing, encoding="utf-8")
    dialect = None
    head = ""
    if start.kind == "csv":
        dialect, found, first_line = dialect_and_head(pending, writing, may_be_one_column)
        head = "".join(islice(lines_of(pending), first_line - 1))
        writing = replace(writing, usual_separator=dialect.delimiter, header_rows=found.n_rows)
    elif start.kind == "arff":
        while not (declared := re.search(r"(?im)^[ \t]*@data.*\n", pending)) and (more := next(pieces, "")):
            pending += more
        head = pending[: declared.end() if declared else None]
    elif start.kind == "svmlight" and (counts := re.match(r" *\d+ +\d+ +\d+ *\n", pending)):
        head = counts[0]
    pending = pending[len(head) :]
    skipped = 0
    for piece in chain(pieces, [None]):
        end = len(pending) if piece is None else _whole_rows(pending, dialect)
        rows = pending[:end]
        count = rows.count("\n")
        if start.kind == "svmlight":  # its first line counts the rows
            head = re.sub(r"\d+", str(count + (not rows.endswith("\n"))), head, count=1)
        if rows.strip():
            yield replace(start, content=(head + rows).encode(), writing=writing, skipped=skipped)
        skipped += count * bool(rows.strip())
        pending = pending[end * bool(rows.strip()) :] + (piece or "")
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
        if is_long and is_lines and not is_array:
            found = _text_blocks(start, stream, may_be_one_column)
        elif is_long and start.kind == "parquet" and start.path.suffix.lower() in (".parquet", ".pq"):
            found = _parquet_blocks(start)
        else:
            yield start.completed(stream)
            return
        with start.named_in_errors():
            yield from found
