"""A small version of every study and benchmark, from the data, in under ten minutes."""

import argparse
import importlib
import sys
import time
from pathlib import Path

# Studies take small sets and two splits. Benchmarks get some seconds each, and mark what did not fit as not run.
RUNS = (
    "label_ranking --splits 2 --datasets kebi-iris kebi-glass",
    "pro_loss --splits 2 --datasets painting water-quality emotions",
    "pro_loss_rivals --splits 2 --datasets painting emotions",
    "slashdot --splits 2",
    "family --splits 2 --datasets painting",
    "lift_study --splits 2 --datasets image scene yeast",
    "lift_tables --splits 2 --datasets enron image scene yeast slashdot",
    "r_sensitivity --splits 2 --datasets image",
    "rcv1_leak --splits 2 --datasets rcv1-s2",
    "corel16k --splits 2 --datasets scene",
    "speed --budget 25 --datasets emotions",
    "speed_scaling --budget 15 --datasets emotions",
    "speed_large --budget 15 --datasets tmc2007-500",
    "speed_hard --budget 15 --datasets kebi-fried",
    "solver_choice --budget 15 --datasets small",
    "many_labels --budget 15 --datasets delicious",
    "derivatives --budget 15 --datasets emotions",
    "thresholds --budget 15 --datasets emotions",
    "preferences --budget 15 --datasets glass",
    "algorithm_selection --budget 25 --datasets aslib-mip-2016",
    "speed_reading --budget 20",
    "lift_speed --budget 20 --datasets slashdot",
    "calibration --budget 25 --datasets emotions",
    "default_fit --budget 25 --datasets brighter-deu",
    "encoders --budget 15 --datasets brighter-deu",
    "fine_tuning --budget 0",
    "text_results --budget 15 --datasets brighter-arq",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("quick_figs"), help="a rerun resumes its studies")
    out = parser.parse_args().out
    began = time.monotonic()
    for script, *flags in map(str.split, RUNS):
        sys.argv = [f"{script}.py", *flags, "--out", str(out)]
        importlib.import_module(script).main()
        print(f"{script} ended after {time.monotonic() - began:.0f} s\n", file=sys.stderr)
    print("See", out / "README.md")


if __name__ == "__main__":
    main()
