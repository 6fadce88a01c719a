"""Whether the promises of recall and precision hold on new rows, beside MAPIE, and what a cut for each tag gains."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import normalize

from prompt_opt import TableRanker
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import f1
from prompt_opt.models.table_ranker import default_learner
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, Result, parser

SETS = ("emotions", "scene", "yeast", "enron")
SPLITS = 30
PROMISES = ("recall:0.9", "precision:0.9", "precision:0.8")
WAYS = {"folds": "Ours, on its folds", "new rows": "Ours, on new rows", "mapie": "MAPIE, on new rows"}
Predict = Callable[[Any], np.ndarray]


def _ours(model: TableRanker, promise: str, *rows: Any) -> Predict | None:
    try:
        return model.set_threshold(promise, *rows).predict
    except ValueError:
        return None


def _mapie(model: TableRanker, promise: str, X: Any, Y: np.ndarray) -> Predict | None:
    """Conformal risk control for recall, and Learn Then Test for precision, on the same model's probabilities."""
    from mapie.risk_control import BinaryClassificationController, MultiLabelClassificationController

    kind, level = promise.split(":")
    with warnings.catch_warnings(action="ignore"):
        if kind == "recall":
            by_rows = MultiLabelClassificationController(model.predict_proba, kind, "crc", float(level))
            by_rows.calibrate(X[Y.any(axis=1)], Y[Y.any(axis=1)])
            return lambda new: by_rows.predict(new)[:, :, 0]
        by_cells = BinaryClassificationController(lambda cells: np.c_[1 - cells, cells], kind, float(level), 0.9)
        by_cells.calibrate(model.predict_proba(X).ravel(), Y.ravel())
    if by_cells.best_predict_param is None:
        return None
    return lambda new: model.predict_proba(new) >= by_cells.best_predict_param


def _outcome(predict: Predict | None, promise: str, X: Any, Y: np.ndarray) -> list[float] | None:
    """What was promised, as the test rows had it, and the tags a row. None after a refusal."""
    if predict is None:
        return None
    predicted = np.asarray(predict(X)) > 0
    hits = (predicted & (Y > 0)).sum(axis=1)
    counts = Y.sum(axis=1)
    is_recall = promise.startswith("recall")
    value = np.mean(hits[counts > 0] / counts[counts > 0]) if is_recall else hits.sum() / max(predicted.sum(), 1)
    return [round(float(value), 4), round(float(predicted.sum() / len(Y)), 3)]


def promises(name: str) -> Result:
    data = load_dataset(name)
    X, Y = normalize(data.X) if name == "enron" else data.X, (np.asarray(data.Y) > 0).astype(int)
    ranker = TableRanker(default_learner(kernel="linear"), scale=name != "enron")
    found: dict[str, list] = {f"{promise} {way}": [] for promise in PROMISES for way in WAYS}
    macro = []
    for split in range(SPLITS):
        train, test = np.array_split(np.random.default_rng(split).permutation(len(Y)), 2)
        model = clone(ranker).fit(X[train], Y[train])
        macro.append(
            [f1(Y[test], model.set_threshold(each).decision_function(X[test]), "macro") for each in ("f1", "macro_f1")]
        )
        for promise in PROMISES:
            found[f"{promise} folds"].append(_outcome(_ours(model, promise), promise, X[test], Y[test]))
        fitted, new = np.split(train, [2 * len(train) // 3])
        model = clone(ranker).fit(X[fitted], Y[fitted])
        for promise in PROMISES:
            for way, calibrate in (("new rows", _ours), ("mapie", _mapie)):
                found[f"{promise} {way}"].append(
                    _outcome(calibrate(model, promise, X[new], Y[new]), promise, X[test], Y[test])
                )
    return {"outcomes": found, "macro": np.mean(macro, axis=0).tolist()}


def promise_table(results: dict[str, Result], promise: str, note: str) -> Table:
    kind, level = promise.split(":")
    rows = []
    for name, result in results.items():
        for way, title in WAYS.items():
            if "failure" in result:
                rows.append([name, title, result["failure"], "", "", ""])
                continue
            kept = np.reshape([each for each in result["outcomes"][f"{promise} {way}"] if each], (-1, 2))
            means = (
                [f"{kept[:, 0].mean():.3f}", str((kept[:, 0] < float(level)).sum()), f"{kept[:, 1].mean():.2f}"]
                if len(kept)
                else [""] * 3
            )
            rows.append([name, title, str(SPLITS - len(kept)), *means])
    header = ["Data set", "Calibrated", "Refusals", f"Mean test {kind}", f"Splits below {level}", "Tags a row"]
    return Table(f"threshold='{promise}' over {SPLITS} half splits", header, rows, [note])


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "thresholds")
    results = {name: bench.result(promises, name) for name in SETS}
    ways = (
        "The learner is the default one, kept linear. On its folds, it is fitted to the whole training half. On new "
        "rows, it is fitted to two thirds of that half and calibrated on the rest."
    )
    notes = {
        "recall": f"{ways} The promise is of the mean, so about half of the splits may fall below it.",
        "precision": (
            f"{ways} The promise may fail in 10% of the splits, and a test half adds its own noise. Precision is the "
            "share of all predicted tags. MAPIE's controller of that takes each tag as an independent trial."
        ),
    }
    tables = [promise_table(results, promise, notes[promise.partition(":")[0]]) for promise in PROMISES]
    rows = [
        [name, *([f"{each:.3f}" for each in found["macro"]] if "macro" in found else [found["failure"], ""])]
        for name, found in results.items()
    ]
    tables.append(Table("Mean test macro-F1", ["Data set", "threshold='f1'", "threshold='macro_f1'"], rows))
    print(*tables, sep="\n\n")
    bench.publish(save_tables(tables, args.out / "thresholds"))


if __name__ == "__main__":
    main()
