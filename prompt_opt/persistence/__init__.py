"""Model files."""

from prompt_opt.persistence.model_files import FORMAT_VERSION, Node, load_model, save_model

__all__ = ["FORMAT_VERSION", "Node", "load_model", "save_model"]
