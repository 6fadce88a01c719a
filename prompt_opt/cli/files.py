"""The several files of `prompt-opt fit`, here or on a cluster."""

import glob
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from prompt_opt.cli.data import is_public, reading_options
from prompt_opt.cluster.data import PartitionedData
from prompt_opt.cluster.partitions import ClusterPartitions
from prompt_opt.common.partitions import Partitions
from prompt_opt.datasets import Dataset
from prompt_opt.datasets.label_cells import cells_of
from prompt_opt.datasets.multi_file import read_partitions
from prompt_opt.models import TableEncoder
from prompt_opt.targets.grades import SparseGrades
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import some_weights

if TYPE_CHECKING:
    from distributed import Client


def named_files(args: Namespace) -> list[str]:
    """The command's data, with each pattern replaced by its files in order of their names."""
    found = []
    for name in [args.data, *args.more]:
        is_pattern = not Path(name).exists() and glob.escape(name) != name
        if not (matches := sorted(glob.glob(name)) if is_pattern else [name]):
            raise FileNotFoundError(f"{name}: no such file, and none matches it as a pattern.")
        found += matches
    if len({Path(name).resolve() for name in found}) < len(found):
        raise ValueError("A data file is named twice, so its rows would count double.")
    return found


def read_files(files: list[str], args: Namespace, client: "Client | None") -> tuple[Partitions[Dataset], Dataset]:
    if args.labels_file or args.ratings or args.part or any(map(is_public, files)):
        raise ValueError(
            "Several files, or --scheduler, cannot go with a public set, --part or a second file of labels."
        )
    paths: Partitions[Path] = Partitions(list(map(Path, files)))
    if client:
        paths = ClusterPartitions([client.submit(Path, Path(name).absolute(), pure=False) for name in files], client)
    parts, whole = read_partitions(paths, **reading_options(args))
    print(whole.describe(), file=sys.stderr)
    return parts, whole


def _rows(encoder: TableEncoder, names: list[str], data: Dataset) -> Instances:
    grades = SparseGrades(cells_of(data.grades), names)
    return Instances(encoder.transform(data.X), grades, some_weights(data.weights, len(grades)), data.groups)


def encoded(parts: Partitions[Dataset], whole: Dataset, encoder: TableEncoder) -> PartitionedData:
    """Fit the encoder, and scale each file where it lies."""
    encoder.fit_parts(parts.map(lambda data: data.X), whole.columns, list(whole.identifiers))
    return PartitionedData.of_rows(parts.map(partial(_rows, encoder, whole.label_names)))
