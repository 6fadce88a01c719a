"""Stored results.

While a study runs, `plans/NAME.json` lists its runs, and each has `runs/KEY.json` and `scores/KEY.npy`.
`compact_study` gathers the plan and the runs into `NAME.jsonl`.
"""

import io
import json
import platform
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt import __version__
from prompt_opt.common.output import write_atomically
from prompt_opt.metrics.registry import NAMED_METRICS

FORMAT_VERSION = 3
Record = dict[str, Any]


@cache
def library_versions() -> dict[str, str]:
    """The versions that a result may depend on."""
    versions = {"python": platform.python_version(), "prompt-multilabel": __version__}
    for name in ("numpy", "scipy", "scikit-learn", "numba"):
        versions[name] = next((found.version for found in metadata.distributions(name=name)), "not installed")
    return versions


def _checked(path: Path, parse: Callable[[bytes], Record]) -> Record:
    try:
        record = parse(path.read_bytes())
        version = int(record["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged. Delete it, and the study will make it again.") from error
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}, newer than this release's {FORMAT_VERSION}. Please upgrade.")
    return record


def read_record(path: Path) -> Record:
    """Open a run's record or a plan."""
    return _checked(path, json.loads)


def write_record(path: Path, record: Record) -> None:
    """One top-level field a line, which keeps a diff readable and a file small."""
    fields = {"format": FORMAT_VERSION, **record}.items()
    write_atomically(path, "{" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in fields) + "}\n")


def run_path(store: str | Path, key: str) -> Path:
    return Path(store, "runs", f"{key}.json")


def _named(folder: Path, name: str, suffix: str) -> Path:
    if not name or PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
        raise ValueError(f"A study's name must be a plain name that stays inside its store, got {name!r}.")
    return folder / f"{name}{suffix}"


def plan_path(store: str | Path, name: str) -> Path:
    return _named(Path(store, "plans"), name, ".json")


def compact_path(store: str | Path, name: str) -> Path:
    return _named(Path(store), name, ".jsonl")


def _compact_study(content: bytes) -> Record:
    """A plan, with its `records` by key."""
    plan, *lines = map(json.loads, content.splitlines())
    if plan["format"] > FORMAT_VERSION:
        return plan
    if len(lines) != plan["n_runs"]:
        raise ValueError("it is cut short")
    runs = [{name: line.pop(name) for name in ("dataset", "method", "split", "seed", "key")} for line in lines]
    records = {
        run["key"]: {**line, "versions": plan["versions"][line["versions"]]}
        for run, line in zip(runs, lines, strict=True)
        if line
    }
    return {**plan, "runs": runs, "records": records}


def compact_records(path: Path) -> dict[str, Record]:
    """The runs of one compact study, by key."""
    return _checked(path, _compact_study)["records"]


def read_plan(store: str | Path, name: str) -> Record:
    """The study last planned under `name`: its `seed`, its methods' `settings` and its `runs`."""
    if plan_path(store, name).exists():
        return read_record(plan_path(store, name))
    if compact_path(store, name).exists():
        return _checked(compact_path(store, name), _compact_study)
    raise FileNotFoundError(f"{store} has no study named {name!r}.")


def _merged(records: Sequence[Record]) -> Record | None:
    """The first sound one of several records of a run, with the metrics that only the others have."""
    sound = [record for record in records if record["status"] == "ok"]
    if not sound:
        return records[0] if records else None
    metrics = dict(sound[0]["metrics"])
    for record in sound[1:]:
        metrics |= {name: value for name, value in record["metrics"].items() if name not in metrics}
    return {**sound[0], "metrics": metrics}


class Store:
    """The runs in a folder, as the study `name` sees them.

    Studies share runs, under one rule: a number that a study has stays as it is. So a study's own compact file comes
    before a run's own file, and that before the other studies. A later record can only add metrics.
    """

    def __init__(self, folder: str | Path, name: str) -> None:
        self.folder = Path(folder)
        self.name = name

    @cached_property
    def _own(self) -> dict[str, Record]:
        path = compact_path(self.folder, self.name)
        return compact_records(path) if path.exists() else {}

    @cached_property
    def _others(self) -> list[dict[str, Record]]:
        own = compact_path(self.folder, self.name)
        return [
            compact_records(path) for path in sorted(self.folder.glob("**/*.jsonl")) if path != own and _is_study(path)
        ]

    def _loose(self, key: str) -> list[Record]:
        path = run_path(self.folder, key)
        return [read_record(path)] if path.exists() else []

    def find(self, key: str) -> Record | None:
        own = [self._own[key]] if key in self._own else []
        loose = self._loose(key)
        nearest = own + loose if own and own[0]["status"] == "ok" else loose + own  # of two failures, the later
        return _merged(nearest + [study[key] for study in self._others if key in study])

    def records(self, runs: Iterable[Record]) -> dict[str, Record]:
        """The records that these planned runs have, by key."""
        return {run["key"]: record for run in runs if (record := self.find(run["key"]))}

    def hold(self, key: str, record: Record) -> None:
        """Copy a record that came from another study, so that no change to that one can reach this one."""
        if record not in (self._own.get(key), *self._loose(key)):
            self.keep(key, record)

    def release(self, keys: Iterable[str]) -> None:
        """Delete the files of these runs, but for those that another study's plan lists."""
        own = plan_path(self.folder, self.name)
        plans = (read_record(path) for path in self.folder.glob("plans/**/*.json") if path != own)
        for key in set(keys) - {run["key"] for plan in plans for run in plan["runs"]}:
            run_path(self.folder, key).unlink(missing_ok=True)

    def scores(self, key: str) -> np.ndarray | None:
        """A run's test scores, from which further metrics follow without a new fit."""
        path = self.folder / "scores" / f"{key}.npy"
        return np.load(path) if path.exists() else None

    def keep(self, key: str, record: Record, scores: np.ndarray | None = None) -> None:
        """Store a run. If it has a sound record already, that only gains the new metrics."""
        if scores is not None:
            np.save(content := io.BytesIO(), scores)
            write_atomically(self.folder / "scores" / f"{key}.npy", content.getvalue())
        earlier = [each for each in self._loose(key) if each["status"] == "ok"]
        merged = _merged([*earlier, record]) or record
        write_record(run_path(self.folder, key), {name: value for name, value in merged.items() if name != "format"})


def _is_study(path: Path) -> bool:
    """The folder may also hold a user's data in JSON lines."""
    with open(path, "rb") as stream:
        return stream.read(10) == b'{"format":'


def stored_columns(values: Mapping[str, float | None], identity: str) -> dict[str, float | None]:
    """One metric's stored values by their suffix: "" for a number, or "_1", "_2" … for a vector."""
    matches = ((re.fullmatch(rf"{re.escape(identity)}(_\d+|)", name), value) for name, value in values.items())
    return {match[1]: value for match, value in matches if match}


def tidy(
    runs: list[Record],
    records: dict[str, Record],
    identities: Mapping[str, str] | None = None,
    directions: Mapping[str, bool | None] | None = None,
) -> pd.DataFrame:
    """One row per planned run, with a column per metric. A run with no record has status "missing".

    `identities` maps each wanted metric's name to the name under which it is stored. The column
    `higher_is_better` holds the `directions` of the metrics, so that any selection of rows still has them.
    """
    if directions is None:  # a plan of format 1 or 2, in which only our own metrics have a known direction
        stored = identities or {name: name for name in NAMED_METRICS}
        directions = {name: getattr(NAMED_METRICS.get(each), "higher_is_better", None) for name, each in stored.items()}
    rows = []
    for run in runs:
        record = dict(records.get(run["key"], {"status": "missing"}))
        metrics = record.pop("metrics", {})
        if identities is not None:
            metrics = {
                name + suffix: value
                for name, identity in identities.items()
                for suffix, value in stored_columns(metrics, identity).items()
            }
        record.pop("format", None)
        rows.append({**run, "status": record["status"], **metrics, "warnings": [], "error": None, **record})
    return pd.DataFrame(rows).assign(higher_is_better=[dict(directions)] * len(rows))


def load_study(store: str | Path, name: str = "study") -> pd.DataFrame:
    """Read a stored study, of any format. It needs no data.

    Parameters
    ----------
    store : path
        The folder that `run_study` was given.
    name : str
        Of several studies planned under one name, the last counts.

    Returns
    -------
    DataFrame
        One row per run, as from `run_study`.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> from prompt_opt.study import run_study
    >>> _ = run_study({"digits": load_ranked_digits(40)}, {"PROMPT": PROMPT()}, 2, store="records", progress=False)
    >>> load_study("records")["status"].tolist()
    ['ok', 'ok']
    """
    plan = read_plan(store, name)
    records = Store(store, name).records(plan["runs"])
    return tidy(plan["runs"], records, plan.get("metrics"), plan.get("higher_is_better"))


def compact_study(store: str | Path, name: str = "study") -> Path:
    """Gather a study into one file, with a line for each run, and delete the files that it replaces.

    The study still loads and resumes. Runs that an earlier file of this name had, and this one has not, go back
    to files of their own, so nothing is lost.

    Parameters
    ----------
    store, name
        As for `load_study`.

    Returns
    -------
    Path
        `NAME.jsonl` in the store.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> from prompt_opt.study import run_study
    >>> _ = run_study({"digits": load_ranked_digits(40)}, {"PROMPT": PROMPT()}, 2, store="kept", progress=False)
    >>> compact_study("kept").name
    'study.jsonl'
    """
    plan = read_plan(store, name)
    path = compact_path(store, name)
    runs = Store(store, name)
    records = runs.records(plan["runs"])
    versions = list[object]()
    lines = []
    for run in plan["runs"]:
        record = {field: value for field, value in records.get(run["key"], {}).items() if field != "format"}
        if record:
            versions += [record["versions"]] * (record["versions"] not in versions)
            record["versions"] = versions.index(record["versions"])
        lines.append({**run, **record})
    for key, record in compact_records(path).items() if path.exists() else ():
        if key not in records and not run_path(store, key).exists():
            runs.keep(key, record)
    head = {field: plan.get(field) for field in ("seed", "metrics", "higher_is_better", "settings")}
    lines.insert(0, {"format": FORMAT_VERSION, "n_runs": len(lines), "versions": versions, **head})
    write_atomically(path, "".join(json.dumps(line) + "\n" for line in lines))
    plan_path(store, name).unlink(missing_ok=True)
    runs.release(records)
    return path
