"""The README of a folder of outputs, from its manifest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

OPENING = """# Figures and tables

The experiment scripts write this page and all that it lists. `make figures` redraws them from the records, with no
data. `make quick` measures a small version of each from the data, into `quick_figs/`.

Each time is the sum of the recorded runs, on one core. A study shares its runs among the cores, and reuses those
that another has stored. A benchmark repeats its short runs, and so takes longer.

Each figure is 6.5 inches wide, and its PDF goes unscaled into a `figure*`. Each `.tex` file holds floats for
`\\input`, which take their rules from `booktabs`.
"""


def duration(seconds: float) -> str:
    if not seconds:
        return "not recorded"
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def gallery(manifest: Mapping[str, Mapping[str, Any]]) -> str:
    figures = []
    tables = ["| Tables | LaTeX | Command | Time |", "|---|---|---|---|"]
    for name, entry in sorted(manifest.items()):
        stem = Path(name).stem
        command = f"`{entry['command']}`"
        time = duration(entry.get("seconds", 0))
        if name.endswith(".png"):
            facts = f"{command}; time: {time}; [PDF]({stem}.pdf)"
            figures.append(f"## {stem}\n\n![{stem}]({name})\n\n{entry.get('caption', '')}\n\n{facts}\n")
        elif name.endswith(".md"):
            tables.append(f"| [{stem}]({name}) | [.tex]({stem}.tex) | {command} | {time} |")
    return "\n".join([OPENING, *figures, "## Tables\n", *tables]) + "\n"
