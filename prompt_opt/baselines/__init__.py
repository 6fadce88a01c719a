"""The methods that the two papers and our own studies compare with.

All give real scores, with relevant labels above 0.
"""

from prompt_opt.baselines.binary_relevance import BinaryRelevance
from prompt_opt.baselines.chains import EnsembleOfChains
from prompt_opt.baselines.grade_regression import GradeRegression
from prompt_opt.baselines.label_ranking import CalibratedLabelRanking
from prompt_opt.baselines.mlls import MLLS
from prompt_opt.baselines.rakel import RAkEL
from prompt_opt.baselines.ranksvm import RankSVM
from prompt_opt.baselines.rivals import Rival

__all__ = [
    "MLLS",
    "BinaryRelevance",
    "CalibratedLabelRanking",
    "EnsembleOfChains",
    "GradeRegression",
    "RAkEL",
    "RankSVM",
    "Rival",
]
