"""Comparing methods: a runner that resumes, the field's statistics, and its tables and diagrams."""

from prompt_opt.study.planning import half_splits
from prompt_opt.study.records import compact_study, load_study
from prompt_opt.study.run import run_study
from prompt_opt.study.statistics import bonferroni_dunn, friedman_test, nemenyi, wilcoxon_test
from prompt_opt.study.summary import Summary, comparison_table, wilcoxon_table
from prompt_opt.study.tables import Table

__all__ = [
    "Summary",
    "Table",
    "bonferroni_dunn",
    "comparison_table",
    "compact_study",
    "friedman_test",
    "half_splits",
    "load_study",
    "nemenyi",
    "run_study",
    "wilcoxon_table",
    "wilcoxon_test",
]
