import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import joblib
import psutil
import pytest
from numba.core import caching, event

from prompt_opt.common.compiling import compiled

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
WORK = {
    "labels": "map_labels(nap, [()] * 2, 2)",
    "study": "run_study({'d': ([[0]] * 4, [[1]] * 4)}, {'a': Sleeper()}, 2, n_jobs=2, progress=False)",
}


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize("work", WORK)
@pytest.mark.slow
def test_workers_end_with_a_killed_parent(work, tmp_path):
    code = f"""
import os, pathlib, time
from prompt_opt.common.processes import map_labels
from prompt_opt.study import run_study
def nap(*_):
    pathlib.Path(str(os.getpid())).touch()
    time.sleep(600)
class Sleeper:
    fit = nap
{WORK[work]}
"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as parent:
        while not any(tmp_path.iterdir()) and parent.poll() is None:
            time.sleep(0.05)
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()

    def alive(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() != psutil.STATUS_ZOMBIE

    for _ in range(1200):
        if not (left := list(filter(alive, children))):
            break
        time.sleep(0.05)
    for child in left:
        child.kill()
    assert len(children) >= 2
    assert not left


def double(x):
    return 2 * x


def test_a_cache_that_cannot_be_written_is_no_error(monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(caching.Cache, "load_overload", lambda *_: None)
    monkeypatch.setattr(caching.IndexDataCacheFile, "save", full)
    assert compiled(double)(4) == 8


def test_ctrl_c_is_not_lost_in_the_compiler(monkeypatch):
    class Swallower(event.Listener):
        """Stands for LLVM's callbacks, which drop any exception."""

        def on_start(self, _):
            with suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)

        def on_end(self, _):
            pass

    monkeypatch.setattr(caching.Cache, "load_overload", lambda *_: None)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with event.install_listener("numba:compile", Swallower()), pytest.raises(KeyboardInterrupt):
            compiled(double)(4)
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.slow
def test_an_empty_compiler_cache_is_made_again(tmp_path):
    code = "from prompt_opt.metrics import pro_loss; assert pro_loss([[1, 0]], [[1, -1]]) == 0"
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    for suffix in ("nbi", "nbc"):
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        assert [path.write_bytes(b"") for path in tmp_path.rglob(f"*.{suffix}")]
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
