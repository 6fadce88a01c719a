"""What each command does, as a Python call on files."""

from prompt_opt.commands.applying import audit_file, evaluate_file, explain_file
from prompt_opt.commands.fitting import fit_file
from prompt_opt.commands.predicting import predict_file

__all__ = ["audit_file", "evaluate_file", "explain_file", "fit_file", "predict_file"]
