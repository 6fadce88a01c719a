"""The estimators, in the style of scikit-learn."""

from prompt_opt.features.scaling import Standardiser
from prompt_opt.features.table_encoder import TableEncoder
from prompt_opt.models.auditing import audit
from prompt_opt.models.boosting import BoostedPROMPT
from prompt_opt.models.convex import ConvexPROMPT
from prompt_opt.models.explanation import explain
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.models.row_effects import influence, leave_one_out_scores
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.models.tuning import TunedByPROLoss
from prompt_opt.selection.learners import out_of_fold_scores

__all__ = [
    "BoostedPROMPT",
    "ConvexPROMPT",
    "PROMPT",
    "PROMPTCV",
    "Standardiser",
    "TableEncoder",
    "TableRanker",
    "TunedByPROLoss",
    "audit",
    "explain",
    "influence",
    "leave_one_out_scores",
    "out_of_fold_scores",
]
