"""The rules by which `auto` chooses its solvers. docs/solvers.md shows this table, and a test keeps the two alike.

No clock is read, so a seed always gives the same result. experiments/solver_choice.py measures the rules.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prompt_opt.common.matrices import is_sparse
from prompt_opt.objective import Hinge, Problem
from prompt_opt.objective.certificate import MAX_MULTIPLIERS
from prompt_opt.objective.grade_pairs import GradedPairs
from prompt_opt.objective.hessian import LARGEST_FACTORISED
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.losses import Logistic, SquaredHinge
from prompt_opt.objective.partitioned_problem import PartitionedProblem
from prompt_opt.objective.penalties import Penalty
from prompt_opt.solvers.registry import SOLVERS, obstacle

LARGEST_FALLBACK = 12e9  # bytes that a solver with stored multipliers may need, if it is to take over from `stream`


class Traits(NamedTuple):
    """All that the rules know of a problem."""

    loss: type[Loss]
    is_smooth: bool
    is_l2: bool
    is_sparse: bool
    rows: int
    features: int
    weights: int
    pairs_per_product: float  # the pairs, as a share of the multiply-adds in one product with X
    mean_squared_norm: float  # of a row of X
    stiffness: float  # lam · a label's mean cost in a row · mean ‖x‖², with which first-order methods slow down
    streams_quickly: bool  # `stream` has compiled loops for it, and can work in single precision

    @classmethod
    def of(cls, problem: Problem) -> "Traits":
        design = problem.design
        mean_squared_norm = design.mean_squared_norm * design.widths.mean() / design.n_instances
        is_compiled = type(problem.loss) in (SquaredHinge, Logistic) and isinstance(problem.pairs, GradedPairs)
        return cls(
            loss=type(problem.loss),
            is_smooth=problem.loss.smooth,
            is_l2=problem.regulariser.is_ridge,
            is_sparse=design.all_common and is_sparse(design.common),
            rows=design.n_instances,
            features=int(design.widths.max()),
            weights=problem.n_weights,
            pairs_per_product=problem.n_constraints / max(design.work, 1),
            mean_squared_norm=mean_squared_norm,
            stiffness=float(problem.lam * np.mean(problem.pairs.label_costs[:-1]) * mean_squared_norm),
            streams_quickly=is_compiled and design.all_common and not design.outsized_column(),
        )

    @property
    def is_either_hinge(self) -> bool:
        return self.loss in (Hinge, SquaredHinge)

    @property
    def is_tall(self) -> bool:
        return self.weights <= min(self.rows / 2, LARGEST_FACTORISED)

    @property
    def is_like_text(self) -> bool:
        return self.mean_squared_norm < 10 or self.features > 2 * self.rows

    @property
    def has_many_pairs(self) -> bool:
        return self.pairs_per_product > 0.25


class Rule(NamedTuple):
    when: str
    applies: Callable[[Traits], bool]
    solvers: tuple[str, ...]  # the first choice, and then its fallbacks


L2_RULES = (
    Rule(
        "The hinge; tall; a stiffness above 1",
        lambda p: p.loss is Hinge and p.is_tall and p.stiffness > 1,
        ("newton", "admm", "ipm"),
    ),
    Rule(
        "A smooth loss; tall, or up to 1,000 weights; a stiffness above 100,000",
        lambda p: p.is_smooth and (p.is_tall or p.weights <= 1000) and p.stiffness > 100_000,
        ("newton", "admm"),
    ),
    Rule("The logistic loss on grades", lambda p: p.loss is Logistic and p.streams_quickly, ("stream", "newton")),
    Rule(
        "The squared hinge on grades; dense; ten rows a feature, or a stiffness below 300",
        lambda p: p.streams_quickly and not p.is_sparse and (p.rows >= 10 * p.features or p.stiffness < 300),
        ("stream", "admm", "newton"),
    ),
    Rule(
        "The squared hinge on grades; a stiffness below 1, or below 30 if like text",
        lambda p: p.streams_quickly and p.stiffness < (30 if p.is_like_text else 1),
        ("stream", "dcd", "admm"),
    ),
    Rule(
        "Either hinge; sparse; a stiffness below 2,000, or below 600 under the squared hinge",
        lambda p: p.is_either_hinge and p.is_sparse and p.stiffness < (600 if p.is_smooth else 2000),
        ("dcd", "admm", "newton", "ipm"),
    ),
    Rule(
        "Either hinge; over 1,000 rows and features; a stiffness below 3",
        lambda p: p.is_either_hinge and min(p.rows, p.features) > 1000 and p.stiffness < 3,
        ("dcd", "admm"),
    ),
    Rule("Either hinge", lambda p: p.is_either_hinge, ("admm", "newton", "dcd", "ipm")),
    Rule("A smooth loss", lambda p: p.is_smooth, ("lbfgs", "newton")),
    Rule("Any other loss", lambda p: True, ("admm",)),
)
OTHER_RULES = (
    Rule(
        "Sparse; the hinge, or the squared hinge without many pairs",
        lambda p: p.is_sparse and p.is_either_hinge and not (p.is_smooth and p.has_many_pairs),
        ("dcd", "admm", "ipm"),
    ),
    Rule(
        "A smooth loss; sparse, or many pairs under any but the squared hinge",
        lambda p: p.is_smooth and (p.is_sparse or (p.has_many_pairs and not p.is_either_hinge)),
        ("cd", "lbfgs", "dcd"),
    ),
    Rule("A smooth loss", lambda p: p.is_smooth, ("lbfgs", "admm")),
    Rule("Any other loss", lambda p: True, ("admm", "ipm")),
)


def is_tiny(problem: Problem) -> bool:
    return problem.n_constraints * problem.design.widths.max() <= 100_000 and problem.n_weights <= 300


def _can_take(name: str, problem: Problem) -> bool:
    if name == "newton" and not problem.loss.smooth and problem.n_weights > LARGEST_FACTORISED:
        return False  # under the hinge it needs the Hessian's factor to be quick
    return not obstacle(SOLVERS[name], problem)


def _by_rule(problem: Problem) -> list[str]:
    traits = Traits.of(problem)
    rule = next(rule for rule in (L2_RULES if traits.is_l2 else OTHER_RULES) if rule.applies(traits))
    names = [name for name in rule.solvers if _can_take(name, problem)] or ["lbfgs"]
    # Bad scaling stalls a first-order method, but hardly slows Clarabel.
    has_cvxpy_form = traits.loss.expression is not Loss.expression
    has_cvxpy_form &= type(problem.penalty).expression is not Penalty.expression
    if is_tiny(problem) and has_cvxpy_form and _can_take("clarabel", problem):
        names.append("clarabel")
    return names


def _suits_working_sets(problem: Problem) -> bool:
    """Sparse features, and a threshold that has none of them, so that the labels are hardly coupled."""
    design = problem.design
    return not design.all_common and is_sparse(design.common) and _can_take("working-set", problem)


def first_choice(problem: Problem) -> str:
    if _suits_working_sets(problem):
        return "working-set"
    return "stream" if problem.is_large else _by_rule(problem)[0]


def fallbacks(problem: Problem) -> list[str]:
    """The solvers that follow the first choice."""
    if _suits_working_sets(problem):
        return _by_rule(problem) if problem.n_weights < 1e6 and problem.n_constraints < 1e7 else []
    if not problem.is_large:
        return _by_rule(problem)[1:]
    if problem.stored_bytes > LARGEST_FALLBACK or problem.n_constraints > MAX_MULTIPLIERS:
        return []
    if isinstance(problem, PartitionedProblem):
        return ["spread-dcd"] if problem.is_sparse and _can_take("spread-dcd", problem) else []
    return [name for name in _by_rule(problem) if name != "stream"]
