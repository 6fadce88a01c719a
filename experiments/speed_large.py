"""Many labels, many rows and two Dask workers, at lam 1 and a gap of 1e-3; and what landmarks and centres cost."""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.svm import LinearSVC

from lift import LIFT, LIFTFeatures
from prompt_opt import PROMPT
from prompt_opt.datasets import load_dataset
from prompt_opt.metrics import NAMED_METRICS, average_precision, pro_loss
from prompt_opt.study import Table, half_splits
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, Result, parser
from support.generated import measurements, tagged_texts

TEXTS = ((15_000, 5_000, 4_000), (10_000, 2_000, 10_000))
TALL = (1_000_000, 100, 50)
PARTS = 10
EVERY = 10
LANDMARK_ROWS = 5000


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    value = call()
    return time.perf_counter() - began, value


def fitted(X: Any, Y: Any, **settings: Any) -> Result:
    PROMPT(solver="stream", tol=0.1).fit(X[:50], Y[:50])  # loads the compiled loops
    seconds, model = timed(lambda: PROMPT(**settings).fit(X, Y))
    return {"seconds": seconds, "gap": model.gap_, "solver": model.solver_, "n_iter": model.n_iter_}


def many_labels(name: str, n: int, d: int, q: int, threads: int) -> Result:
    return fitted(*tagged_texts(n, d, q), n_jobs=threads)


def one_svm_a_label(name: str, n: int, d: int, q: int) -> Result:
    """The faster of LIBLINEAR's two solvers on every tenth label, scaled up to all."""
    X, Y = tagged_texts(n, d, q)
    columns = [y for y in (Y[:, EVERY // 2 :: EVERY] > 0).toarray().T if y.any()]

    def fit_all(dual: bool) -> float:
        return timed(lambda: [LinearSVC(dual=dual).fit(X, y) for y in columns])[0]

    return {"seconds": EVERY * min(fit_all(True), fit_all(False))}


def part(number: int) -> tuple[np.ndarray, np.ndarray]:
    return measurements(TALL[0] // PARTS, *TALL[1:], number)


def many_rows(name: str, form: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        mapped = np.lib.format.open_memmap(Path(folder, "X.npy"), "w+", np.float32, TALL[:2])
        X = np.empty(TALL[:2]) if form == "float64" else mapped
        Y = np.empty(TALL[::2], np.float32)
        for number, rows in enumerate(np.split(np.arange(TALL[0]), PARTS)):
            X[rows], Y[rows] = part(number)
        return fitted(X, Y)


def on_workers(name: str, count: int) -> Result:
    """The rows are made on the workers before the clock starts. The memory is the client's, with its scheduler."""
    import dask
    from dask import array
    from distributed import Client, LocalCluster, wait

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": 0}
    with LocalCluster(n_workers=count, **local) as cluster, Client(cluster) as client:
        client.run(lambda: PROMPT(solver="stream", tol=0.1).fit(*measurements(50, 5, 5)).n_iter_)
        parts = [dask.delayed(part, nout=2)(number) for number in range(PARTS)]
        X, Y = dask.persist(
            *(
                array.concatenate(
                    [array.from_delayed(each[k], (TALL[0] // PARTS, TALL[k + 1]), float) for each in parts]
                )
                for k in (0, 1)
            )
        )
        wait([X, Y])
        return fitted(X, Y)


def all_metrics(name: str, n: int, q: int) -> Result:
    Y = tagged_texts(n, 10, q)[1]
    scores = np.random.default_rng(0).normal(size=(n, q))
    return {"seconds": timed(lambda: [metric(Y, scores) for metric in NAMED_METRICS.values()])[0]}


def halves(name: str, rows: int) -> tuple[Any, np.ndarray, Any, np.ndarray]:
    data = load_dataset(name)
    train, test = (np.random.default_rng(0).permutation(side) for side in half_splits(len(data.Y), 1)[0])
    return data.X[train[:rows]], data.Y[train[:rows]], data.X[test[:5000]], data.Y[test[:5000]]


def landmarks(name: str, count: int) -> Result:
    X, Y, X_test, Y_test = halves(name, LANDMARK_ROWS)
    seconds, model = timed(lambda: PROMPT(kernel="rbf", max_landmarks=count).fit(X, Y))
    return {"seconds": seconds, "quality": pro_loss(Y_test, model.decision_function(X_test))}


def centres(name: str, rows: int, cap: int | None) -> Result:
    X, Y, X_test, Y_test = halves(name, rows)
    model = LIFT(random_state=0, features=LIFTFeatures(max_centres=cap))
    model.fit(X[:300], Y[:300])
    seconds = timed(lambda: model.fit(X, Y))[0]
    return {"seconds": seconds, "quality": average_precision(Y_test, model.decision_function(X_test))}


def cells(result: Result, *names: str) -> list[str]:
    forms = {"seconds": ".1f", "gap": ".1e", "quality": ".3f", "peak_mb": ","}
    if "failure" in result:
        return [result["failure"], *[""] * (len(names) - 1)]
    return [format(result[name], forms.get(name, "")) if name in result else "" for name in names]


def shape(sizes: Sequence[int], kind: str) -> str:
    return f"{sizes[0]:,} × {sizes[1]:,} {kind}, {sizes[2]:,} labels"


def size_table(bench: Benchmark) -> Table:
    def texts(sizes: Sequence[int], threads: int) -> Result:
        return bench.result(many_labels, "texts", *sizes, threads, seconds=3000)

    first = shape(TEXTS[0], "sparse")
    runs = [
        (first, "PROMPT", texts(TEXTS[0], 1)),
        (first, "PROMPT, two threads", texts(TEXTS[0], 2)),
        (first, "one LIBLINEAR SVM a label", bench.result(one_svm_a_label, "texts", *TEXTS[0])),
        *((shape(sizes, "sparse"), "PROMPT", texts(sizes, 1)) for sizes in TEXTS[1:]),
        *(
            (shape(TALL, "dense"), f"PROMPT, {form}", bench.result(many_rows, "tall", form))
            for form in ("float64", "mapped float32")
        ),
        *(
            (shape(TALL, "dense"), f"PROMPT, Dask workers: {count}", bench.result(on_workers, "workers", count))
            for count in (1, 2)
        ),
        ("100,000 rows, 100 labels", "all named metrics", bench.result(all_metrics, "metrics", 100_000, 100)),
    ]
    notes = [
        "The problems are generated, with a planted signal and long-tailed labels. Each is run once, with the "
        "validation and set-up included, on one thread unless stated.",
        f"LIBLINEAR is the faster of its primal and dual solvers, timed on one label in {EVERY} and scaled up.",
        f"{bench.note} With Dask it is the client's, which also runs the scheduler.",
    ]
    rows = [[*names, *cells(result, "seconds", "peak_mb", "n_iter", "gap")] for *names, result in runs]
    return Table("Large problems", ["Problem", "Run", "Seconds", "Peak MB", "Iterations", "Gap"], rows, notes)


def main() -> None:
    bench = Benchmark(parser(__doc__).parse_args(), "speed_large")
    name = "tmc2007-500"
    by_landmarks = [
        [f"{count:,}", *cells(bench.result(landmarks, name, count), "quality", "seconds")]
        for count in (100, 300, 1000, 3000, LANDMARK_ROWS)
    ]
    by_centres = [
        [f"{rows:,}", str(cap or "none"), *cells(bench.result(centres, name, rows, cap), "quality", "seconds")]
        for rows in (600, 6000)
        for cap in (None, 100, 30)
    ]
    tables = [
        size_table(bench),
        Table(
            f"An RBF kernel on {LANDMARK_ROWS:,} rows of {name}, at λ = 1",
            ["Landmarks", "Test PRO loss", "Seconds"],
            by_landmarks,
            ["One split. The last line is the exact kernel."],
        ),
        Table(
            f"LIFT on {name}",
            ["Rows", "Cap on centres", "Test average precision", "Seconds"],
            by_centres,
            ["One split."],
        ),
    ]
    print(*tables, sep="\n\n")
    bench.publish(save_tables(tables, bench.args.out / "speed_large"))


if __name__ == "__main__":
    main()
