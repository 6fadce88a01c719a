"""Cutting text of any script into the units that are counted."""

import re
from collections.abc import Sequence

import numpy as np
import regex
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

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


def letter_counts(texts: Sequence[str], known: Sequence[str] | None = None) -> tuple[sparse.csr_matrix, Sequence[str]]:
    """How often each text has each character n-gram, and those n-grams: the `known` ones, or else all.

    They lie within a stretch between spaces, whose start and end a space marks. They have 2 to 5 characters, or 1
    or 2 among ideographs.
    """
    # Each different stretch is cut only once.
    stretches = CountVectorizer(analyzer=lambda text: text.lower().split() or [""], dtype=np.float32)
    by_text = stretches.fit_transform(texts)
    letters = CountVectorizer(analyzer=_letter_ngrams, vocabulary=known, dtype=np.float32)
    by_stretch = letters.fit_transform(sorted(stretches.vocabulary_))
    return by_text @ by_stretch, known or sorted(letters.vocabulary_)


def _letter_ngrams(stretch: str) -> list[str]:
    padded = f" {stretch} "
    lengths = (2, 3, 4, 5) if stretch.isascii() or not _IDEOGRAPH.search(stretch) else (1, 2)
    return [padded[start : start + n] for n in lengths for start in range(len(padded) - n + 1)]
