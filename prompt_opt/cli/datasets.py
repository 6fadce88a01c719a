"""`prompt-opt datasets`."""

from argparse import Namespace
from pathlib import Path

from prompt_opt.cli.data import read
from prompt_opt.datasets import dataset_names, is_cached
from prompt_opt.datasets.registry import REAL_ORDERS, UNAVAILABLE, cache_folder, sources, why_unavailable
from prompt_opt.metrics.registry import metric_title
from prompt_opt.study import Table


def datasets(args: Namespace) -> None:
    if args.data:
        found = [(source, read(source, args).statistics()) for source in args.data]
        rows = [[Path(name).name, *(f"{round(value, 3):.10g}" for value in values.values())] for name, values in found]
        print(Table("Statistics, as in the LIFT paper's Table 2", ["Data set", *map(metric_title, found[0][1])], rows))
        return
    creators = {source.name: source.creators for source in sources()}
    rows = [
        [name, "yes" if is_cached(name) else "no", "real" if name in REAL_ORDERS else "none", creators[name]]
        for name in dataset_names()
    ]
    notes = [f"{name} {why_unavailable(name)}." for name in UNAVAILABLE]
    print(
        Table(f"Public data sets; the cache is {cache_folder()}", ["Name", "Cached", "Orders", "Creators"], rows, notes)
    )
