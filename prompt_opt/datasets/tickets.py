"""Generated support tickets, for the tutorial: text, a category, numbers, a date and ordered tags."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from prompt_opt.common.checks import check_count

# For each tag: how a customer opens with it, and how they mention it in passing.
_PHRASES = {
    "billing": (
        "I was charged twice|My invoice is wrong|The payment failed",
        "the price went up|my receipt is missing",
    ),
    "bug": ("The app crashes on start|Saving gives an error|The screen freezes", "a button is broken|I saw a glitch"),
    "delivery": ("My parcel never arrived|The courier lost my order", "tracking is stuck|the box came late"),
    "login": ("I cannot sign in|My password is rejected|My account is locked", "the code expired|it logs me out"),
    "refund": ("I want my money back|Please cancel and repay me", "a credit would help|I may return it"),
    "speed": ("Everything is very slow|Pages take minutes to load", "search lags|exports time out"),
}
_GREETINGS = ("Hello.", "Hi team.", "Good morning.", "Dear support,", "")
_ENDINGS = ("Thanks.", "Please help.", "This is the second time.", "Can you look today?", "")
_LINKS = ("Also,", "Besides,", "And")


def make_tickets(n_rows: int = 1500, random_state: int = 0) -> pd.DataFrame:
    """Invented tickets, with orders made by rule. A ticket's main tag opens its text, and others follow in passing.

    A tenth of those are left out of the text. An enterprise customer who has waited two days gets `urgent` first.

    Parameters
    ----------
    n_rows : int
    random_state : int

    Returns
    -------
    DataFrame
        With `id`, `text`, `plan`, `hours_waiting`, `messages`, `opened` and `tags`.

    Examples
    --------
    >>> make_tickets(5).shape
    (5, 7)
    """
    rng = np.random.default_rng(random_state)
    rows = []

    def one_of(choices: Sequence[str]) -> str:
        return choices[int(rng.integers(len(choices)))]

    for number in range(check_count("n_rows", n_rows)):
        main, *others = rng.permutation(list(_PHRASES))[: rng.integers(1, 4)].tolist()
        asides = [f"{one_of(_LINKS)} {one_of(_PHRASES[tag][1].split('|'))}." for tag in others if rng.random() > 0.1]
        text = [one_of(_GREETINGS), one_of(_PHRASES[main][0].split("|")) + ".", *asides, one_of(_ENDINGS)]
        plan = one_of(("free", "team", "enterprise"))
        hours = round(rng.exponential(40), 1)
        order = ["urgent"] * (plan == "enterprise" and hours > 48) + [main, " = ".join(others)]
        opened = str(np.datetime64("2025-01-01") + rng.integers(365))
        rows.append(
            (
                number + 1,
                " ".join(text).strip(),
                plan,
                hours,
                rng.poisson(2) + 1,
                opened,
                " > ".join(filter(None, order)),
            )
        )
    return pd.DataFrame(rows, columns=["id", "text", "plan", "hours_waiting", "messages", "opened", "tags"])
