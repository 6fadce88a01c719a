"""Fine-tuning MiniLM with the PRO loss, cross-entropy and squared error. It needs the `encoders` extra."""

import time
from functools import partial
from typing import Any

import numpy as np

from prompt_opt import TableRanker
from prompt_opt.metrics.registry import metric_title
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from prompt_opt.targets import Grades
from support.benchmark import Benchmark, Result, parser
from support.text_models import ENCODERS, MEASURES, learner_for, measures
from support.text_sets import text_split

TUNED_SETS = ("brighter-eng", "semeval2007")
SEEDS = (0, 1, 2)


def cross_entropy(outputs: Any, grades: Grades, weights: np.ndarray) -> Any:
    relevant = outputs.new_tensor(grades.values > 0)
    scores = outputs[:, : relevant.shape[1]]
    return (scores.logaddexp(scores.new_zeros(1)) - relevant * scores).mean()


def squared_error(highest: float, outputs: Any, grades: Grades, weights: np.ndarray) -> Any:
    """On grades scaled to run from 0 to 3, as BRIGHTER's do."""
    target = outputs.new_tensor(3 * grades.values / highest)
    return ((outputs[:, : target.shape[1]] - target) ** 2).mean()


def fine_tuned(name: str, loss: str, seed: int) -> Result:
    X, Y, X_test, Y_test = text_split(name)
    losses: dict[str, Any] = {
        "PRO loss": True,
        "cross-entropy": cross_entropy,
        "squared error": partial(squared_error, Y.max(axis=None)),
    }
    model = TableRanker(learner_for("pro_loss", seed), text="text", encoder=ENCODERS["MiniLM"], fine_tune=losses[loss])
    began = time.process_time()
    model.fit(X, Y)
    return {"fit": time.process_time() - began, **measures(model, X_test, Y_test)}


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
    header = ["Data set", "Trained with", "Seeds", *map(metric_title, MEASURES), "CPU seconds"]
    note = (
        "The mean and standard deviation over seeds. Each loss stops on the same held-out sixth of the training rows, "
        "and ends in the same certified head, which is tuned for the PRO loss. All have the same learning rates."
    )
    return Table("MiniLM fine-tuned with three losses", header, rows, [note])


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "fine_tuning")
    print(table := fine_tuned_table(bench))
    bench.publish(save_tables([table], args.out / "fine_tuning"))


if __name__ == "__main__":
    main()
