"""fastText's lines: `__label__baking __label__bread How long should dough rise?`"""

import re

import pandas as pd

PREFIX = "__label__"


def read_fasttext(text: str) -> pd.DataFrame:
    """A table of `text` and `tags`. A label may stand anywhere in its line."""
    text = re.sub(rf"({PREFIX}\S*?)[,;]*(?={PREFIX}|\s|$)", r"\1 ", text)  # some put a comma after each label
    lines = {number: line.split() for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    texts = [" ".join(word for word in words if not word.startswith(PREFIX)) for words in lines.values()]
    tags = [[word.removeprefix(PREFIX) for word in words if word.startswith(PREFIX)] for words in lines.values()]
    table = pd.DataFrame({"text": texts, "tags": tags}, pd.Index(list(lines), name="line"))
    table.attrs["text"] = ["text"]
    return table
