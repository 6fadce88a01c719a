"""Time solve(problem) on one thread, beside LIBLINEAR and skglm on A, and beside cvxpy."""

import math
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from prompt_opt.plotting import save_figure
from prompt_opt.solvers import SOLVERS
from prompt_opt.solvers.timing import fastest
from prompt_opt.study import Table
from prompt_opt.study.plots import PAGE_INCHES, for_print, panels
from prompt_opt.study.report.tables import save_tables
from support.benchmark import Benchmark, Result, parser
from support.drawing import style
from support.speed_duel import LIBLINEAR_TOLS, TOL, by_liblinear, duel_tables
from support.speed_family import family_tables
from support.speed_problems import CASES, MAIN_SETS, timed_solve, training_half, warm_up
from support.speed_smooth import smooth_tables
from support.speed_structured import structured_tables

PEERS = ("LIBLINEAR", "osqp", "ecos", "clarabel")
NAMES = {"auto": "PROMPT", "osqp": "OSQP", "ecos": "ECOS", "clarabel": "Clarabel"}
GAP_CAPTION = (
    "The certified duality gap against time, set-up included; the dashed line is the gap asked for. LIBLINEAR gives no "
    "bound, so its points are the distance to the optimum of separate runs at falling tolerances. A solver with no "
    "point refused the problem or ran out of time."
)
START_UP = 5  # seconds that a child gets beyond its cap, to load the data and the compiled loops
# So that no marker hides another.
OPEN_MARKERS: dict[str, Any] = {"markersize": 3, "markerfacecolor": "none", "markeredgewidth": 0.7}
Results = dict[tuple[str, int], dict[str, Result]]


def solving(name: str, lam: float, solver: str) -> Result:
    """`solver` is one of ours, or `module:function` for a plain generator."""
    X, Y = training_half(name)
    warm_up(*[solver] * (solver in SOLVERS))
    return timed_solve(X, Y, lam, resolve_name(solver) if ":" in solver else solver, tol=TOL)


def liblinear(name: str, lam: float, tol: float) -> Result:
    X, Y = training_half(name)
    warm_up()
    seconds, (problem, w) = fastest(lambda: by_liblinear(X, Y, lam, tol))
    return {"seconds": seconds, "objective": problem.objective(w)}


def optimum(name: str, lam: float) -> Result:
    """An objective within 5e-5 of the optimum, and above it, so that any error favours LIBLINEAR."""
    return {"objective": timed_solve(*training_half(name), lam, tol=5e-5)["objective"]}


def loosest_liblinear(bench: Benchmark, name: str, lam: float, cap: float) -> Result:
    """LIBLINEAR at the loosest tolerance that comes within TOL of the optimum. The search is not charged."""
    best = bench.result(optimum, name, lam).get("objective")
    curve = []
    for tol in LIBLINEAR_TOLS if best else ():
        result = bench.result(liblinear, name, lam, tol, seconds=cap + START_UP)
        if "failure" not in result:
            curve.append([result["seconds"], 1 - best / result["objective"]])
        if "failure" in result or curve[-1][1] <= TOL:
            return {**result, "curve": curve}
    return {"failure": "stalled" if best else "not run", "curve": curve}


def seconds_text(result: Result, cap: float) -> str:
    return result["failure"].replace("time cap", f"> {cap:g}") if "failure" in result else f"{result['seconds']:.3g}"


def speed_up(ours: Result, peer: Result, cap: float) -> float | None:
    """With a peer that hit the time cap, a lower bound."""
    if "failure" in ours or peer.get("failure") not in (None, "time cap"):
        return None
    return peer.get("seconds", cap) / ours["seconds"]


def peers_table(results: Results, caps: dict[str, float], note: str, rivals: Sequence[str]) -> Table:
    def cell(row: dict[str, Result], solver: str) -> str:
        result = row[solver]
        cap = caps[solver]
        ratio = speed_up(row["auto"], result, cap) if solver != "auto" else None
        text = seconds_text(result, cap)
        if ratio is not None:
            text += f" ({'> ' * ('failure' in result)}{ratio:,.0f}×)"
        return text + (f", {result['peak_mb']} MB" if ratio or "seconds" in result else "")

    rows = [[name, str(lam), *(cell(row, each) for each in ("auto", *rivals))] for (name, lam), row in results.items()]
    notes = [
        "Set-up is included and compilation is not. Each time is the least of up to five runs. LIBLINEAR need only "
        f"come within {TOL:g} of the optimum, at the loosest tolerance that does; the others must certify that gap.",
        "LIBLINEAR's ratio here flatters us, as it overshoots and runs fewer times.",
        note,
    ]
    header = ["Problem", "λ", *(NAMES.get(each, each) for each in ("auto", *rivals))]
    return Table("Seconds (times slower than PROMPT's solver), peak memory", header, rows, notes)


def auto_table(results: Results, caps: dict[str, float]) -> Table:
    rows = []
    for (name, lam), row in results.items():
        best = min(math.inf if "failure" in row[each] else row[each]["seconds"] for each in ("dcd", "admm"))
        ratio = f"{row['auto']['seconds'] / best:.2f}" if best < math.inf and "seconds" in row["auto"] else ""
        times = [seconds_text(row[each], caps[each]) for each in ("auto", "dcd", "admm")]
        rows.append([name, str(lam), row["auto"].get("solver", "").upper(), *times, ratio])
    header = ["Problem", "λ", "Chosen", "Automatic", "DCD", "ADMM", "Automatic / the better"]
    return Table("Seconds of the automatic choice, of dual coordinate descent (DCD) and of ADMM", header, rows)


@for_print
def gap_figure(results: Results, rivals: Sequence[str]) -> Figure:
    figure, axes = panels(len(results), 4, (PAGE_INCHES / 4, 1.65))
    for place, (ax, ((name, lam), row)) in enumerate(zip(axes, results.items(), strict=True)):
        for solver in ("auto", *rivals):
            seconds, gaps = np.reshape(row[solver].get("curve", []), (-1, 2)).T
            ax.plot(seconds, np.maximum(gaps, 2e-5), linewidth=0.7, **OPEN_MARKERS, **style(NAMES.get(solver, solver)))
        ax.axhline(TOL, color="grey", linewidth=0.6, linestyle="--")
        ax.set(title=f"{name}\nλ = {lam}", xscale="log", yscale="log", xlim=(1e-3, 200), ylim=(1e-5, 2))
        ax.set(xlabel="seconds" * (place >= len(axes) - 4), ylabel="relative gap" * (place % 4 == 0))
        ax.set(xticks=[0.01, 1, 100], yticks=[1e-4, 0.01, 1])
        ax.minorticks_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, markerscale=1.5)
    return figure


def equation_3(args: Namespace) -> None:
    bench = Benchmark(args, "speed")
    solvers: tuple[str, ...] = ("auto", "dcd", "admm", *PEERS[1:])
    caps: dict[str, Any] = bench.record.setdefault(
        "caps", {"LIBLINEAR": args.cap, **dict.fromkeys(solvers, args.other_cap)}
    )
    caps.update({each: args.other_cap for each in args.solver if each not in caps})
    own = [each for each in caps if ":" in each]
    solvers = (*solvers, *own)
    rivals = (*PEERS, *own)
    results: Results = {}
    for name, lam in CASES:
        results[name, lam] = {
            each: bench.result(solving, name, lam, each, seconds=caps[each] + START_UP) for each in solvers
        }
        results[name, lam]["LIBLINEAR"] = loosest_liblinear(bench, name, lam, caps["LIBLINEAR"])
    tables = [peers_table(results, caps, bench.note, rivals), auto_table(results, caps)]
    print(*tables, sep="\n\n")
    outputs = save_tables(tables, args.out / "speed") + save_figure(gap_figure(results, rivals), args.out / "speed_gap")
    bench.publish(outputs, {"speed_gap": GAP_CAPTION})


def _tables(name: str, make: Callable[[Benchmark], list[Table]], args: Namespace) -> None:
    bench = Benchmark(args, name)
    print(*(tables := make(bench)), sep="\n\n")
    bench.publish(save_tables(tables, args.out / name))


def head_to_head(args: Namespace) -> None:
    """The search of `equation_3` has found the tolerances between which LIBLINEAR becomes accurate enough."""
    searched = Benchmark(Namespace(**vars(args) | {"draw_only": True}), "speed")
    brackets: dict[str, tuple[float, ...]] = {}
    for name in MAIN_SETS:
        found = loosest_liblinear(searched, name, 1, 0)
        if "failure" not in found:
            brackets[name] = (LIBLINEAR_TOLS[max(len(found["curve"]) - 2, 0)], LIBLINEAR_TOLS[len(found["curve"]) - 1])
    _tables("speed_duel", partial(duel_tables, brackets=brackets), args)


def main() -> None:
    flags = parser(__doc__)
    parts: dict[str, Callable[[Namespace], None]] = {
        "hinge": equation_3,
        "duel": head_to_head,
        "family": partial(_tables, "speed_family", family_tables),
        "smooth": partial(_tables, "speed_smooth", smooth_tables),
        "structured": partial(_tables, "speed_structured", structured_tables),
    }
    flags.add_argument("--cap", type=float, default=120, help="seconds for LIBLINEAR on Eq. 3 (default: 120)")
    flags.add_argument("--other-cap", type=float, default=30, help="seconds for each other solver on it (default: 30)")
    flags.add_argument("--only", choices=list(parts), help="run one part alone")
    flags.add_argument(
        "--solver",
        nargs="+",
        default=[],
        metavar="MODULE:FUNCTION",
        help="your own generators of (w, alpha), to time on Eq. 3",
    )
    args = flags.parse_args()
    sys.path.append(os.getcwd())  # where a user's solver is likely to be
    for part in [args.only] if args.only else ["hinge"] if args.solver else parts:
        parts[part](args)


if __name__ == "__main__":
    main()
