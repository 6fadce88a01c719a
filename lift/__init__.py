"""LIFT: multi-label learning with label-specific features."""

from functools import partial

from lift.classifier import LIFT, BinaryLIFT
from lift.features import LIFTFeatures
from lift.svm import LinearSVM
from lift.variants import InformationGainFeatures, MetaLevelFeatures
from prompt_opt._released import old_submodule

__all__ = ["LIFT", "BinaryLIFT", "InformationGainFeatures", "LIFTFeatures", "LinearSVM", "MetaLevelFeatures"]


__getattr__ = partial(old_submodule, __name__)
