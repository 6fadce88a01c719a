"""Blends of several models: `Blend` for any learners, and `AutoPROMPT` for our own."""

from prompt_opt.ensemble.auto_prompt import AutoPROMPT
from prompt_opt.ensemble.blend import Blend

__all__ = ["AutoPROMPT", "Blend"]
