"""The only place that interprets Y: grades, tags, ranks, masks and weights."""

from prompt_opt.targets.grades import (
    Grades,
    GradesLike,
    as_grades,
    as_masked,
    as_relevance,
    grades_from_ranks,
    grades_from_scores,
)
from prompt_opt.targets.learners import label_scores, takes_grades, training_targets
from prompt_opt.targets.preferences import Preferences
from prompt_opt.targets.ratings import grades_from_ratings
from prompt_opt.targets.tag_text import format_tags, parse_tags
from prompt_opt.targets.tags import grades_from_tags, holds_tags
from prompt_opt.targets.weights import as_sample_weight, as_term_weights

__all__ = [
    "Grades",
    "Preferences",
    "GradesLike",
    "as_grades",
    "as_masked",
    "as_relevance",
    "as_sample_weight",
    "as_term_weights",
    "format_tags",
    "grades_from_ranks",
    "grades_from_ratings",
    "grades_from_scores",
    "grades_from_tags",
    "holds_tags",
    "label_scores",
    "parse_tags",
    "takes_grades",
    "training_targets",
]
