"""What the model files of earlier formats lack, or keep otherwise. Each has a fixture in tests/fixtures."""

from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator

from prompt_opt.common.checks import settings_of
from prompt_opt.features.examples import Layout
from prompt_opt.features.pretrained import Picture
from prompt_opt.features.slots import Words
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.selection.calibration import Calibration
from prompt_opt.selection.thresholds import Thresholds
from prompt_opt.targets.columns import LabelStyle

# Attributes that an earlier file may lack. Their classes have a default for each.
ADDED_SINCE_FORMAT_1 = ("calibration_", "takes_offset_", "names_", "written_", "limits_", "digest_", "ranks_only_")


def record(kind: type, fields: list[Any]) -> Any:
    """A dataclass from its stored fields."""
    if kind is Words and len(fields) == 2:  # format 2 had an earlier rule for words
        return replace(Words(*fields), any_script=False)
    if kind is Picture and len(fields) == 1:  # up to format 4, white was guessed for each image
        return Picture(fields[0], fixed_white=False)
    if kind is Calibration and not isinstance(fields[2], Thresholds):  # up to format 3 it had one cut
        fields[2] = Thresholds({"default": fields[2]})
    return kind(*fields)


def layout_fields(written: dict[str, Any]) -> dict[str, Any]:
    """Up to format 3, the fields of a layout's style stood among its own."""
    if "style" in written:
        return written
    tags = tuple(filter(None, [written.get("tags_column")]))
    guessed = {"ordered_tags": written.get("ordered_tags") or None, "holds_tags": bool(tags) or None}
    return written | {
        "style": settings_of(LabelStyle, written | guessed),
        "label_columns": written.get("label_columns") or tags,
        "header_rows": None if written.get("header", True) else 0,
    }


def update_fitted(estimator: BaseEstimator, fitted: dict[str, Any]) -> None:
    """Bring an estimator's stored attributes to today's form."""
    if "scorer_" in fitted:  # the name of PROMPT's predictor up to format 2
        fitted["predictor_"] = fitted.pop("scorer_")
    fitted.setdefault("stacked_", fitted.get("w_"))  # up to format 4, the weights were always dense
    fitted.setdefault("metric_", getattr(estimator, "metric", None))  # up to format 3, a search kept to its metric
    calibration = fitted.get("calibration_")
    if calibration and len(calibration.thresholds.named) == 1:  # its one cut was for the threshold that it had then
        named = calibration.thresholds.named
        named |= {"pro_loss": None, estimator._cut_measure(): named["default"]}
    if "tags_column_" in fitted:  # a TableRanker up to format 3
        estimator.ordered_tags = estimator.ordered_tags or None
        known = {"tags_column": fitted["tags_column_"], "identifiers": tuple(fitted["encoder_"].identifiers_)}
        fitted["written_"] = settings_of(Layout, layout_fields({"columns": {}, "label_names": [], **known}))


def update_from_layout(learner: BaseEstimator, layout: Layout, version: int) -> None:
    """Up to format 2, only the layout knew how a table's labels are written."""
    if version < 3 and isinstance(learner, TableRanker):
        learner.set_params(
            **{name: value for name, value in vars(layout.style).items() if name in learner.get_params()}
        )
