"""Why ridge regression beats linear PROMPT on slashdot: the threshold, and the weight of the few relevant labels."""

import numpy as np
from sklearn.linear_model import Ridge

from prompt_opt import PROMPT
from prompt_opt.baselines import GradeRegression
from prompt_opt.study import Summary, comparison_table
from prompt_opt.study.methods import TUNING_NOTE, tuned
from support.harness import parser, publish, study

LAMS = np.logspace(-2, 0.5, 6).tolist()
METHODS = {
    "PROMPT": tuned(PROMPT(), "lam", LAMS),
    "With a tuned threshold": tuned(PROMPT(), "lam", LAMS, threshold=True),
    "And the third term × 5": tuned(PROMPT(term_weights=(1, 1, 5, 1)), "lam", LAMS, threshold=True),
    "Ridge, tuned threshold": tuned(GradeRegression(Ridge()), "estimator__alpha", [1 / lam for lam in LAMS], True),
}


def main() -> None:
    args = parser(__doc__).parse_args()
    records = study(args, "slashdot", {"slashdot": 10}, METHODS, simulate_orders=True)
    notes = [TUNING_NOTE, "The factor 5 was chosen on a split that is not among these. The orders are model-labelled."]
    print(table := comparison_table(Summary(records, "pro_loss"), "PRO loss of linear models", notes=notes))
    publish(args, "slashdot", table.save(args.out / "slashdot"), records)


if __name__ == "__main__":
    main()
