"""Finding a saved model's pretrained encoders, whose folders may have moved."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from prompt_opt.features.columns import other_slots
from prompt_opt.features.networks import model_folder, revision_of, takes_images
from prompt_opt.features.pretrained import EmbeddedText, Encoder, Picture
from prompt_opt.models.table_ranker import TableRanker


def _nearby(name: str, model_file: Path) -> Iterator[Path]:
    """Where a folder would be now if it was moved along with the model: each end of its path, near the model."""
    steps = PureWindowsPath(name).parts[1:]  # this also divides a POSIX path
    for base in model_file.resolve().parents[:3]:
        yield from (base.joinpath(*steps[first:]) for first in reversed(range(len(steps))))


def _located(encoder: Encoder, model_file: Path, given: Path | None) -> Encoder:
    if given and takes_images(model_folder(str(given))) == encoder.is_for_images:
        return replace(encoder, name=str(given.resolve()), revision=revision_of(str(given)))
    is_folder = bool(PureWindowsPath(encoder.name).anchor)
    if not is_folder or Path(encoder.name).is_dir():
        return encoder
    for folder in _nearby(encoder.name, model_file):
        with suppress(ValueError):
            if folder.is_dir() and revision_of(str(folder)) == encoder.revision:
                return replace(encoder, name=str(folder))
    raise FileNotFoundError(
        f"{model_file} needs the encoder that was in the folder {encoder.name}. Give its new place with --encoder "
        "(encoder= in Python)."
    )


def attach_encoders(model: BaseEstimator, model_file: Path, given: str | Path | None) -> None:
    """Point each column of a loaded model at its encoder, and check that this still gives the same vectors."""
    if given is not None and not Path(given).is_dir():
        raise FileNotFoundError(f"{given}: no such folder. A saved model can only be told its encoder's new place.")
    for step in [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]:
        coder = step.encoder_ if isinstance(step, TableRanker) else step
        for column, slot in other_slots(vars(coder).get("columns_", {})).items():
            if not isinstance(slot, EmbeddedText | Picture):
                continue
            found = _located(slot.encoder, model_file, Path(given) if given else None)
            found.check()
            coder.columns_ = {**coder.columns_, column: replace(slot, encoder=found)}
            if found.name != slot.encoder.name and Path(str(coder.encoder)).name == Path(slot.encoder.name).name:
                step.encoder = coder.encoder = found.name  # for a refit
