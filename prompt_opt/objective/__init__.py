"""What is minimised: pairs, designs, losses, penalties, the problem and its certificate."""

from prompt_opt.objective.certificate import certify
from prompt_opt.objective.checkers import check_loss, check_penalty
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.losses import LOSSES, Hinge, Logistic, SquaredHinge
from prompt_opt.objective.penalties import L1, L2, PENALTIES, Group, Norm, Nuclear, Penalty
from prompt_opt.objective.predictor import LinearPredictor
from prompt_opt.objective.problem import Problem
from prompt_opt.objective.row_blocks import RowBlock
from prompt_opt.objective.structured import Bounds, LabelGraph
from prompt_opt.objective.surrogates import surrogate

__all__ = [
    "Bounds",
    "Group",
    "Hinge",
    "L1",
    "L2",
    "LOSSES",
    "LabelGraph",
    "LinearPredictor",
    "Logistic",
    "Loss",
    "Norm",
    "Nuclear",
    "PENALTIES",
    "Penalty",
    "Problem",
    "RowBlock",
    "SquaredHinge",
    "certify",
    "check_loss",
    "check_penalty",
    "surrogate",
]
