"""A tree of plain values and matrices as one zip file: `model.json`, and an .npy file for each array."""

import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from prompt_opt.common.matrices import is_sparse

MAX_BYTES = 8 << 30  # after decompression
_TREE = "model.json"


def packed(tree: Any) -> bytes:
    """The same tree gives the same bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:

        def add(name: str, data: bytes | str) -> None:
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 1)

        def stored(value: Any) -> Any:
            if is_sparse(value):
                return {"$csr": [value.data, value.indices, value.indptr], "shape": value.shape}
            if isinstance(value, np.generic):
                return value.item()
            name = f"{len(archive.namelist())}.npy"
            array = io.BytesIO()
            np.save(array, value, allow_pickle=False)
            add(name, array.getvalue())
            return {"$array": name}

        add(_TREE, json.dumps(tree, default=stored))
    return content.getvalue()


def _array(content: bytes) -> np.ndarray:
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell() or dtype.kind not in "biuf":
        raise ValueError("an array does not match its header")
    return np.load(io.BytesIO(content), allow_pickle=False)


def read_archive(path: str | Path | io.BytesIO) -> Any:
    """The tree. Each member's checksum is verified, and nothing is unpickled."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it expands past the limit of {MAX_BYTES:,} bytes")

        def restored(node: dict[str, Any]) -> Any:
            if "$array" in node:
                return _array(archive.read(node["$array"]))
            if "$csr" in node:
                matrix = sparse.csr_matrix(tuple(node["$csr"]), tuple(node["shape"]))
                matrix.check_format()
                return matrix
            return node

        return json.loads(archive.read(_TREE), object_hook=restored)
