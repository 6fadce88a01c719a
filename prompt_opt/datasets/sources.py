"""Where a call's data comes from: a file, or the name of a public set."""

from pathlib import Path

import numpy as np

from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.label_files import Ratings
from prompt_opt.datasets.readers.files import located
from prompt_opt.datasets.reading import Reading, read_examples
from prompt_opt.datasets.registry import UNAVAILABLE, dataset_names, load_dataset
from prompt_opt.features.examples import Examples
from prompt_opt.targets.grades import Grades
from prompt_opt.targets.preferences import Preferences


def is_public(source: str | Path) -> bool:
    return source in (*dataset_names(), *UNAVAILABLE) and not Path(source).is_file()


def load_examples(source: str | Path, how: Reading, part: str | None = None) -> Examples:
    """The examples of a file or a public set, or only their "train" or "test" `part`."""
    options = vars(how.roles) | vars(how.style) | vars(how)
    for_files = ("text", "drop", "groups", "weights", "relevant_from", "labels_file")
    if not is_public(source):
        examples = read_examples(source, how)
    elif given := [name for name in for_files if options[name]]:
        raise ValueError(f"--{given[0].replace('_', '-')} applies to a file, and {source} is a public set.")
    else:
        examples = load_dataset(str(source)).examples()
        examples.roles["encoder"] = how.roles.encoder
    return examples.part(part) if part else examples


def load_coded(source: str | Path, how: Reading, part: str | None = None, sparse_labels: bool = False) -> Dataset:
    """`load_examples` as a `Dataset`. A whole public set is as `load_dataset` gives it."""
    examples = load_examples(source, how, part)
    if is_public(source) and not (part or how.roles.encoder):
        return load_dataset(str(source))
    with located(source, examples.X):
        return Dataset.of(examples, how.layout, sparse_labels)


def check_labelled(source: object, grades: Grades) -> None:
    if not grades.shape[1] or not isinstance(grades, Preferences) and np.isnan(grades.extremes()).all():
        raise ValueError(f"{source} has no known label. It can be used only to predict.")


def input_files(how: Reading, *sources: object) -> list[str | Path]:
    """Every file that a call reads, so that no output replaces one."""
    second = how.labels_file.path if isinstance(how.labels_file, Ratings) else how.labels_file
    return [each for each in (*sources, second) if isinstance(each, str | Path)]
