"""What each command does, as a Python call on files."""

from prompt_opt.commands.applying import evaluate_file, explain_file, predict_file
from prompt_opt.commands.auditing import audit_file
from prompt_opt.commands.fitting import fit_file

__all__ = ["audit_file", "evaluate_file", "explain_file", "fit_file", "predict_file"]
