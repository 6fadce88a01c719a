"""Cutting text of any script into the units that are counted."""

import re

import regex

# Scripts that put no spaces between words. A Chinese or Japanese character says more than a Thai or Khmer letter.
_IDEOGRAPHIC = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_UNSPACED = rf"{_IDEOGRAPHIC}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}"
_UNSPACED_RUN = regex.compile(rf"[{_IDEOGRAPHIC}]+|[{_UNSPACED}]+")
_IDEOGRAPH = regex.compile(f"[{_IDEOGRAPHIC}]")
# Unicode's \w includes vowel signs. A word may end as C# and C++ do, and an emoji is a word.
_WORD = regex.compile(r"\w+(?:[#+]+(?!\w))?|\p{Extended_Pictographic}")
_ASCII_WORD = re.compile(r"\w+(?:[#+]+(?!\w))?")


def tokens(text: str) -> list[str]:
    """The lower-case words of a text. A run of a script with no spaces gives its character n-grams instead."""
    text = text.lower()
    if text.isascii():
        return _ASCII_WORD.findall(text)
    found = _WORD.findall(_UNSPACED_RUN.sub(" ", text))
    for run in _UNSPACED_RUN.findall(text):
        letters = regex.findall(r"\X", run)  # each with its marks
        longest = 2 if _IDEOGRAPH.match(run) else 3
        for n in range(1, longest + 1):
            found += ["".join(letters[start : start + n]) for start in range(len(letters) - n + 1)]
    return found


def word_count(text: str) -> float:
    """Roughly how many words a text has. Two ideographs, or four letters of another unspaced script, count as one."""
    unspaced = sum(len(run) / (2 if _IDEOGRAPH.match(run) else 4) for run in _UNSPACED_RUN.findall(text))
    return len(re.findall(r"[^\s,;|]+", _UNSPACED_RUN.sub(" ", text))) + unspaced
