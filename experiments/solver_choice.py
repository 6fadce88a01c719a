"""How near `auto` comes to its best solver, over a grid of shapes, scales, losses and values of lam."""

import time
import warnings
from typing import Any

from prompt_opt import solve
from prompt_opt.solvers import SOLVERS
from prompt_opt.solvers.registry import obstacle
from prompt_opt.study import Table
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, Result, parser
from support.solver_cases import LOSSES, SHAPES, Case, halves

CHOICES = ("stream", "admm", "dcd", "newton", "lbfgs", "ipm")
CAP = 20  # seconds for one solve
ALLOWANCE = 0.2  # seconds, beyond twice the best solver's time
LARGEST_FOR_IPM = 2500  # weights, past which one of its steps would outlast the others' whole solves


def _timed(case: Case, solver: str, limit: float) -> tuple[float, bool, str] | None:
    """The CPU time, whether it converged, and the solver that ran last. None if the solver cannot take the case."""
    problem = case.problem()
    if solver != "auto" and obstacle(SOLVERS[solver], problem):
        return None
    if solver == "ipm" and problem.n_weights > LARGEST_FOR_IPM:
        return None
    began = time.process_time()
    found = solve(problem, solver, time_limit=limit)
    return time.process_time() - began, found.converged, found.solver


def _judged(case: Case) -> dict[str, Any]:
    """`auto`, and any solver that takes under half of its time less the allowance, or converges where it does not."""
    seconds, converged, solver = _timed(case, "auto", CAP) or (0, False, "")
    found = {"case": case, "seconds": seconds, "converged": converged, "solver": solver}
    limit = (seconds - ALLOWANCE) / 2 if converged else CAP
    for rival in CHOICES if limit > 0 else ():
        result = _timed(case, rival, limit)
        if result and result[1] and result[0] < limit:
            limit = result[0]
            found |= {"beaten_by": rival, "in_seconds": limit}
    return found


def cases(shape: str, half: str) -> Result:
    warnings.simplefilter("ignore")
    for form in ("small", "slashdot"):  # loads the compiled loops
        for loss in LOSSES:
            for solver in CHOICES:
                _timed(Case(form, "as given", loss, 1.0), solver, 0.05)
    return {"cases": [_judged(case) for case in halves()[half] if case.shape == shape]}


def main() -> None:
    bench = Benchmark(args := parser(__doc__).parse_args(), "solver_choice")
    counts = []
    misses = []
    for half, planned in halves().items():
        judged = [each for shape in SHAPES for each in bench.result(cases, shape, half, seconds=2000).get("cases", ())]
        beaten = [each for each in judged if "beaten_by" in each]
        stopped = [each for each in judged if not each["converged"]]
        near = len(judged) - len(beaten)
        lost = sum("beaten_by" in each for each in stopped)
        share = f"{near} ({near / max(len(judged), 1):.1%})"
        counts.append([half, f"{len(judged)} of {len(planned)}", share, str(lost), str(len(stopped) - lost)])
        for each in beaten:
            ours = f"{each['seconds']:.2f} by {each['solver']}" if each["converged"] else "not converged"
            misses.append([half, *map(str, each["case"]), ours, f"{each['in_seconds']:.2f} by {each['beaten_by']}"])
    note = (
        f"CPU time on one thread, to a gap of 1e-3 under the penalty l2, with a cap of {CAP} s. A case is near the "
        f"best unless one of {', '.join(CHOICES)} converges in less than half of auto's time less {ALLOWANCE} s. "
        "The rules were made on the development half alone."
    )
    header = ["Half", "Cases run", "Near the best", "Only another converged", "None converged"]
    tables = [
        Table("auto beside its best solver", header, counts, [note, bench.note]),
        Table("Each miss", ["Half", "Shape", "Scale", "Loss", "λ", "auto's seconds", "The best seconds"], misses),
    ]
    print(*tables, sep="\n\n")
    bench.publish(save_tables(tables, args.out / "solver_choice"))


if __name__ == "__main__":
    main()
