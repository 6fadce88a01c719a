"""Comparing methods: a runner that resumes, the field's statistics, and its tables and diagrams."""

from prompt_opt.selection.splits import half_splits, make_splits
from prompt_opt.study.benchmark import run_benchmark
from prompt_opt.study.comparison import compare
from prompt_opt.study.records import compact_study, load_study
from prompt_opt.study.report.statistics import bonferroni_dunn, corrected_t_test, friedman_test, nemenyi, wilcoxon_test
from prompt_opt.study.report.summary import Summary, comparison_table, paired_table, wilcoxon_table
from prompt_opt.study.report.tables import Table
from prompt_opt.study.run import run_study

__all__ = [
    "Summary",
    "Table",
    "bonferroni_dunn",
    "compact_study",
    "compare",
    "comparison_table",
    "corrected_t_test",
    "friedman_test",
    "half_splits",
    "load_study",
    "make_splits",
    "nemenyi",
    "paired_table",
    "run_benchmark",
    "run_study",
    "wilcoxon_table",
    "wilcoxon_test",
]
