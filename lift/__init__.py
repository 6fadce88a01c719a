"""LIFT: multi-label learning with label-specific features."""

from lift.classifier import LIFT, BinaryLIFT
from lift.features import LIFTFeatures
from lift.svm import LinearSVM
from lift.variants import InformationGainFeatures, MetaLevelFeatures

__all__ = ["LIFT", "BinaryLIFT", "InformationGainFeatures", "LIFTFeatures", "LinearSVM", "MetaLevelFeatures"]
