"""Model files."""

from prompt_opt.persistence.model_files import FORMAT_VERSION, load_model, save_model
from prompt_opt.persistence.nodes import Node

__all__ = ["FORMAT_VERSION", "Node", "load_model", "save_model"]
