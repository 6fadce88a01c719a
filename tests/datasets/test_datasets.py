import csv
import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from scipy import sparse

from prompt_opt.datasets import (
    Dataset,
    Scenario,
    dataset_names,
    is_cached,
    load_dataset,
    load_ranked_digits,
    read_dataset,
    registry,
    simulate_order,
)
from prompt_opt.datasets.registry import LEAKS

USER_FILES = {
    "medical.arff.bz2": (978, 1449, 45, 1.245),
    "flags.arff.bz2": (194, 19, 7, 3.392),
    "genbase.arff.bz2": (662, 1186, 27, 1.252),
    "meka_Music.arff.bz2": (592, 71, 6, 1.870),
    "meka_Music_missing_classes.arff.bz2": (592, 71, 6, 0),
    "mediamill-train.arff.bz2": (1500, 120, 101, 4.437),
    "rcv1subset1-full.arff.bz2": (6000, 47236, 101, 2.880),
    "Corel16k001.mat": (13766, 500, 153, 2.859),
    "llog.mat": (1460, 1004, 75, 1.180),
    "emotions_XY.mat": (593, 72, 6, 1.868),
    "emotions_split.mat": (593, 72, 6, 1.868),
    "image_sample600.mat": (600, 294, 5, 1.235),
    "natural_scene_joined.mat": (2000, 294, 9, 2.377),
}


@pytest.mark.parametrize("name", dataset_names())
def test_public_sets(shared, name):
    listed = csv.DictReader((shared / "datasets" / "sources.csv").read_text("utf-8").splitlines())
    parts = [row for row in listed if row["name"] == name and row["n"]]
    data, n = load_dataset(name, download=False, as_published=True), sum(int(row["n"]) for row in parts)
    d = parts[0]["d"] or {"political-ties": 60, "political-strict": 59}.get(name)  # 42 numbers, and 3 categories coded
    assert data.X.shape == ((n, int(d)) if d else (n,))
    assert data.Y.shape == (n, int(parts[0]["q"])) == (n, len(data.label_names))
    if parts[0]["cardinality"]:  # the sources give none for ASlib, whose grades are made from running times
        relevant = sum(int(row["n"]) * float(row["cardinality"]) for row in parts)
        assert data.statistics()["cardinality"] == pytest.approx(relevant / n, abs=1e-3)
    assert sparse.issparse(data.X) or name not in ("enron", "slashdot", "bibtex", "corel5k", "tmc2007-500")


@pytest.mark.parametrize("name", USER_FILES)
@pytest.mark.slow
def test_files_as_researchers_bring_them(shared, name):
    data = read_dataset(shared / "user-files" / name, "the last 101" if "mediamill" in name else None)
    found = data.statistics()
    shape = found["examples"], found["features"] + len(data.identifiers), found["labels"], found["cardinality"]
    assert shape == pytest.approx(USER_FILES[name], abs=1e-3)
    assert data.mask.all() == ("missing" in name)
    assert len(data.identifiers) == ("genbase" in name)
    assert data.n_train == {"emotions_split.mat": 355, "image_sample600.mat": 400}.get(name)
    assert sparse.issparse(data.X) or "rcv1" not in name


def test_files_that_need_a_word(shared):
    flares = read_dataset(shared / "user-files" / "meka_solar_flare.arff.bz2")
    assert flares.Y.shape == (323, 3)
    assert flares.Y.max() > 1
    assert "read as grades" in flares.describe()
    with pytest.raises(ValueError, match="does not say which columns are labels"):
        read_dataset(shared / "user-files" / "mediamill-train.arff.bz2")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The only public set is a small file on a loopback server."""
    file = tmp_path / "tiny.csv"
    file.write_text("x,labels\n1,a > b\n2,b\n")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/tiny.csv"
    source = registry.Source("tiny", file.name, hashlib.sha256(file.read_bytes()).hexdigest(), url, "us")
    monkeypatch.setattr(registry, "sources", lambda: (source,))
    monkeypatch.setenv("PROMPT_OPT_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield file
    server.shutdown()
    server.server_close()


def test_a_download_is_cached(served):
    assert not is_cached("tiny")
    assert load_dataset("tiny").Y.tolist() == [[2, 1], [0, 1]]
    served.unlink()
    assert is_cached("tiny")
    assert load_dataset("tiny").label_names == ["a", "b"]


def test_a_failed_download_says_what_to_put_where(served):
    served.write_text("tampered")
    with pytest.raises(OSError, match="checksum is wrong"):
        load_dataset("tiny")
    served.unlink()
    with pytest.raises(OSError, match=r"save http.*tiny.csv as .*cache.tiny.tiny.csv"):
        load_dataset("tiny")
    assert not is_cached("tiny")


@pytest.mark.parametrize("name", LEAKS)
def test_rcv1_says_which_columns_give_a_label_away(shared, name):
    columns, label = LEAKS[name]
    data = load_dataset(name, as_published=True)
    relevant = data.Y[:, label] > 0
    assert data.X.shape == (6000, 944)
    assert "give label" in data.describe()
    assert relevant.mean() < 0.3
    assert all(relevant[data.X[:, [column]].nonzero()[0]].mean() > 0.9 for column in columns)


@pytest.mark.parametrize(
    "Y, expected", [([[2, 2, 0], [0, 1, 1]], False), ([[0, 0, 0], [0, 1, 2]], True), ([[1, np.nan, 0]], False)]
)
def test_orders_are_differences_within_a_row(Y, expected):
    assert Dataset(np.zeros((len(Y), 1)), np.ma.masked_invalid(Y), list("abc"), ["x"]).has_orders is expected


@pytest.mark.parametrize(
    "name, cause", [("msra", "no public copy"), ("mediamill", "mldr.datasets"), ("typo", "unknown. The names are")]
)
def test_other_names(name, cause):
    with pytest.raises(ValueError, match=cause):
        load_dataset(name)


def test_simulated_orders_keep_the_relevant_set(data):
    X, Y = data
    grades = simulate_order(X, Y > 0)
    assert ((grades > 0) == (Y > 0)).all()
    assert (grades == simulate_order(X, Y > 0)).all()
    assert all(sorted(row[row > 0]) == list(range(1, np.count_nonzero(row) + 1)) for row in grades)


def test_a_brighter_digit_has_a_higher_grade():
    digits = load_ranked_digits(50)
    peaks = digits.X.reshape(50, 8, 3, 8).max(axis=(1, 3))
    assert (np.count_nonzero(peaks, axis=1) == digits.Y.max(axis=1)).all()
    assert all(len(set(row[row > 0])) == np.count_nonzero(row) for row in peaks)


def test_headlines_keep_their_own_scores(shared):
    data = load_dataset("semeval2007", download=False)
    gold = (shared / "datasets" / "semeval2007" / "affectivetext_testemotionsgold").read_text().split("\n")[0].split()
    corpus = (shared / "datasets" / "semeval2007" / "affectivetext_test.xml").read_text()
    assert data.Y[250].tolist() == list(map(int, gold[1:]))
    assert f'id="{gold[0]}">{data.X[250]}<' in corpus


def test_a_scenario_has_the_runs_of_its_files(shared):
    data = load_dataset("aslib-mip-2016")
    row = data.identifiers["instance_id"].index("30_70_45_095_100")
    assert data.seconds[row, data.label_names.index("Gurobi")] == 3
    assert data.feature_seconds[row] == 20.0734
    assert data.Y[row, data.label_names.index("SCIP-cpx")] == 10 - 106 / 7200
    assert sorted(np.concatenate([test for _, test in data.folds])) == list(range(218))


def test_normalised_par10_by_hand():
    seconds = np.array([[1, np.inf], [9, 2], [4, 3]])
    runs = {
        "seconds": seconds,
        "cutoff": 10,
        "feature_seconds": np.array([0, 2, 1]),
        "folds": [([0, 1], [2]), ([1, 2], [0])],
    }
    runs["folds"].append(([0, 2], [1]))
    scenario = Scenario(np.zeros((3, 1)), np.zeros((3, 2)), ["a", "b"], ["x"], **runs)
    # The oracle takes 6, and the folds' single solvers 4 + 100 + 9. The second row is late once its features are paid.
    assert scenario.normalised_par10([[1, 0], [1, 0], [0, 1]]) == pytest.approx((1 + 100 + 4 - 6) / (113 - 6))
