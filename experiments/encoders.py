"""What a frozen pretrained encoder gains over words. It needs the `encoders` extra."""

import os
import tempfile
import time

from prompt_opt import TableRanker
from prompt_opt.features.pretrained import Encoder
from prompt_opt.metrics.registry import metric_title
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, Result, parser
from support.text_models import ENCODERS, MEASURES, learner_for, measures
from support.text_sets import SPLITS_NOTE, text_split

FROZEN = {
    "brighter-eng": ("pro_loss", ("words", "MiniLM", "mpnet")),
    "brighter-deu": ("pro_loss", ("words", "multilingual MiniLM")),
    "brighter-chn": ("pro_loss", ("words", "multilingual MiniLM")),
    "semeval2007": ("pro_loss", ("words", "MiniLM", "mpnet")),
    "cooking": ("precision_at_1", ("words", "MiniLM")),
}


def frozen(name: str, features: str, metric: str) -> Result:
    """One pass of the encoder fills an empty cache. The fit's time is then all that it adds to that pass."""
    X, Y, X_test, Y_test = text_split(name)
    TableRanker(learner_for(metric), text="text").fit(X[:100], Y[:100])  # loads the compiled loops
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PROMPT_OPT_CACHE"] = cache
        encoder = ENCODERS[features]
        network = Encoder.named(encoder) if encoder else None
        began = time.process_time()
        if network:
            network.of_texts(X["text"].unique().tolist())
        encoded = time.process_time()
        model = TableRanker(learner_for(metric), text="text", encoder=encoder).fit(X, Y)
        times = {"pass": encoded - began, "fit": time.process_time() - encoded}
        return {**times, **measures(model, X_test, Y_test), "names": model.best_params_.get("offset_scale")}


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
                    features + " and n-grams" * (features == "words"),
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
        "names. Pass is the encoder's CPU time on the training rows, and Fit is the rest. One seed.",
        SPLITS_NOTE,
        bench.note,
    ]
    return Table("Words with their n-grams, and frozen encoders, under the default learner", header, rows, notes)


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "encoders")
    print(*(tables := [frozen_table(bench)]), sep="\n\n")
    bench.publish(save_tables(tables, args.out / "encoders"))


if __name__ == "__main__":
    main()
