"""fastText's lines: `__label__baking __label__bread How long should dough rise?`"""

import json

from prompt_opt.datasets.frame import Frame
from prompt_opt.datasets.grid import Grid, Marks, to_frame

PREFIX = "__label__"


def read_fasttext(text: str) -> Frame:
    """A table of `text` and `tags`. A label may stand anywhere in its line."""
    lines = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    texts = [" ".join(word for word in words if not word.startswith(PREFIX)) for _, words in lines]
    tags = [json.dumps([word.removeprefix(PREFIX) for word in words if word.startswith(PREFIX)]) for _, words in lines]
    grid = Grid(["text", "tags"], len(lines), (texts, tags).__getitem__, lambda row: f"line {lines[row][0]}")
    frame = to_frame(grid, Marks("."), "tags")
    frame.declared_text = ["text"]
    return frame
