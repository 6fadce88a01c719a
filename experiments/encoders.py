"""What a pretrained encoder gains over words, frozen and fine-tuned. It needs the `encoders` extra."""

import os
import tempfile
import time
from functools import partial
from typing import Any

import numpy as np
from benchmark import Benchmark, Result, parser
from text_sets import SPLITS_NOTE, text_split

from prompt_opt import PROMPTCV, TableRanker
from prompt_opt.features.pretrained import ENGLISH, MULTILINGUAL, Encoder
from prompt_opt.metrics import NAMED_METRICS
from prompt_opt.metrics.registry import metric_title
from prompt_opt.models.table_ranker import default_learner
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from prompt_opt.targets import Grades

ENCODERS = {
    "words": None,
    "MiniLM": "sentence-transformers/all-MiniLM-L6-v2",
    "mpnet": ENGLISH,
    "multilingual MiniLM": MULTILINGUAL,
}
FROZEN = {
    "brighter-eng": ("pro_loss", ("words", "MiniLM", "mpnet")),
    "brighter-deu": ("pro_loss", ("words", "multilingual MiniLM")),
    "brighter-chn": ("pro_loss", ("words", "multilingual MiniLM")),
    "semeval2007": ("pro_loss", ("words", "MiniLM", "mpnet")),
    "cooking": ("precision_at_1", ("words", "MiniLM")),
}
TUNED_SETS = ("semeval2007", "brighter-eng")
SEEDS = (0, 1, 2)
MEASURES = ("pro_loss", "ndcg", "precision_at_1")


def _learner(metric: str, seed: int = 0) -> PROMPTCV:
    """The default learner, tuned for the metric."""
    return default_learner(metric=metric, random_state=seed)


def _measures(model: TableRanker, X: Any, Y: np.ndarray) -> Result:
    scores = np.asarray(model.decision_function(X))
    return {metric: NAMED_METRICS[metric](Y, scores) for metric in MEASURES}


def frozen(name: str, features: str, metric: str) -> Result:
    """One pass of the encoder fills an empty cache. The fit's time is then all that it adds to that pass."""
    X, Y, X_test, Y_test = text_split(name)
    TableRanker(_learner(metric), text="text").fit(X[:100], Y[:100])  # loads the compiled loops
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PROMPT_OPT_CACHE"] = cache
        encoder = ENCODERS[features]
        network = Encoder.named(encoder) if encoder else None
        began = time.perf_counter()
        if network:
            network.of_texts(X["text"].unique().tolist())
        encoded = time.perf_counter()
        model = TableRanker(_learner(metric), text="text", encoder=encoder).fit(X, Y)
        times = {"pass": encoded - began, "fit": time.perf_counter() - encoded}
        return {**times, **_measures(model, X_test, Y_test), "names": model.best_params_.get("offset_scale")}


def cross_entropy(outputs: Any, grades: Grades, weights: np.ndarray) -> Any:
    relevant = outputs.new_tensor(grades.masked().filled(0) > 0)
    scores = outputs[:, : relevant.shape[1]]
    return (scores.logaddexp(scores.new_zeros(1)) - relevant * scores).mean()


def squared_error(highest: float, outputs: Any, grades: Grades, weights: np.ndarray) -> Any:
    """On grades scaled to run from 0 to 3, as BRIGHTER's do."""
    target = outputs.new_tensor(3 * grades.masked().filled(0) / highest)
    return ((outputs[:, : target.shape[1]] - target) ** 2).mean()


def fine_tuned(name: str, loss: str, seed: int) -> Result:
    X, Y, X_test, Y_test = text_split(name)
    losses = {
        "PRO loss": True,
        "cross-entropy": cross_entropy,
        "squared error": partial(squared_error, Y.max(axis=None)),
    }
    model = TableRanker(_learner("pro_loss", seed), text="text", encoder=ENCODERS["MiniLM"], fine_tune=losses[loss])
    began = time.perf_counter()
    model.fit(X, Y)
    return {"fit": time.perf_counter() - began, **_measures(model, X_test, Y_test)}


def frozen_table(bench: Benchmark) -> Table:
    rows = []
    for name, (metric, kinds) in FROZEN.items():
        for features in kinds:
            found = bench.result(frozen, name, features, metric, seconds=1800)
            if "failure" in found:
                rows.append([name, features, metric_title(metric), found["failure"], *[""] * 5])
                continue
            rows.append(
                [
                    name,
                    features,
                    metric_title(metric),
                    *(f"{found[each]:.3f}" for each in MEASURES),
                    "" if found["names"] is None else f"{found['names']:g}",
                    "" if features == "words" else f"{found['pass']:.1f}",
                    f"{found['fit']:.1f}",
                ]
            )
    header = ["Data set", "Features", "Tuned for", *map(metric_title, MEASURES), "Names", "Pass (s)", "Fit (s)"]
    notes = [
        "Each encoder's embeddings stand beside the words. Names is the strength that validation gave the labels' "
        "names. Pass is the encoder's time on the training rows, and Fit is the rest, on one thread. One seed.",
        SPLITS_NOTE,
        bench.note,
    ]
    return Table("Words and frozen encoders under the default learner", header, rows, notes)


def fine_tuned_table(bench: Benchmark) -> Table:
    cases = [(name, loss) for name in TUNED_SETS for loss in ("PRO loss", "cross-entropy", "squared error")]
    runs: dict[tuple[str, str], list[Result]] = {case: [] for case in cases}
    for seed in SEEDS:  # so that a run which is cut short has every loss alike
        for case in cases:
            runs[case].append(bench.result(fine_tuned, *case, seed, seconds=3600))
    rows = []
    for case, results in runs.items():
        done = [each for each in results if "failure" not in each]
        cells = [
            f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if len(done) > 1 else "")
            for values in ([each[metric] for each in done] for metric in MEASURES)
            if done
        ]
        seconds = f"{np.mean([each['fit'] for each in done]):.0f}" if done else ""
        rows.append([*case, f"{len(done)} of {len(SEEDS)}", *(cells or [results[0]["failure"], "", ""]), seconds])
    header = ["Data set", "Trained with", "Seeds", *map(metric_title, MEASURES), "Fit (s)"]
    note = (
        "The mean and standard deviation over seeds. Each loss stops on the same held-out sixth of the training rows, "
        "and ends in the same certified head, which is tuned for the PRO loss. All have the same learning rates."
    )
    return Table("MiniLM fine-tuned with three losses", header, rows, [note])


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "encoders")
    print(*(tables := [frozen_table(bench), fine_tuned_table(bench)]), sep="\n\n")
    bench.publish(save_tables(tables, args.out / "encoders"))


if __name__ == "__main__":
    main()
