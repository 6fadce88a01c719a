"""PROMPT for PyTorch: its loss, and its solution as a layer. It needs the `torch` extra."""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError("prompt_opt.torch needs PyTorch: install the 'torch' extra of this package.") from error

from prompt_opt.torch.layer import PROMPTLayer
from prompt_opt.torch.loss import PROLoss

__all__ = ["PROLoss", "PROMPTLayer"]
