"""The scikit-learn front: estimators, kernels, tuning and blends."""

from prompt_opt.models.automatic import AutoPROMPT
from prompt_opt.models.blend import Blend
from prompt_opt.models.boosting import BoostedPROMPT
from prompt_opt.models.convex import ConvexPROMPT
from prompt_opt.models.estimators import PROMPT, PROMPTCV
from prompt_opt.models.explanation import explain
from prompt_opt.models.folds import out_of_fold_scores
from prompt_opt.models.preprocessing import Standardiser
from prompt_opt.models.table_encoder import TableEncoder
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.models.tuning import TunedByPROLoss

__all__ = [
    "AutoPROMPT",
    "Blend",
    "BoostedPROMPT",
    "ConvexPROMPT",
    "PROMPT",
    "PROMPTCV",
    "Standardiser",
    "TableEncoder",
    "TableRanker",
    "TunedByPROLoss",
    "explain",
    "out_of_fold_scores",
]
