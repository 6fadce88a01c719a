"""A run in a process of its own, so that a crash or a hang costs that run and nothing else.

The process is a plain subprocess, because a Dask worker is a daemon and may start none through multiprocessing.
"""

import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, cast

import cloudpickle

from prompt_opt.study.records import Record
from prompt_opt.study.trial import Data, Trial, failure, run_trial

IDLE_SECONDS = 60
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from prompt_opt.study.isolation import serve; serve()"
)


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()


def serve() -> None:
    """The child's loop. It ends when it has been idle for long, and at once when its parent is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C does
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a method prints must stay out of the replies
    inbox: queue.Queue[tuple[bytes, bytes]] = queue.Queue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(queue.Empty):
        while True:
            parcels = inbox.get(timeout=IDLE_SECONDS)
            try:
                trial, data = map(pickle.loads, parcels)
            except (Exception, SystemExit) as error:
                _send(replies, failure(error))
                continue
            _send(replies, None)  # imports are done, and the time limit begins
            record = run_trial(trial, data)[1]
            sys.stdout.flush()
            _send(replies, record)
    os._exit(0)


def parcel(value: Trial | Data) -> bytes:
    """A trial or its data, as `Children.run` takes them."""
    return cloudpickle.dumps(value)


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    with suppress(OSError, ValueError), child:  # closes its pipes, and waits
        pass


class Children:
    """Processes that each take one run at a time, kept between runs to spare their start-up. Threads may share it."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._started: list[subprocess.Popen[bytes]] = []
        self._closed = False

    def _take(self, fresh: bool) -> subprocess.Popen[bytes]:
        with suppress(IndexError):
            if not fresh:
                return self._idle.pop()
        command = [sys.executable, "-c", _START, json.dumps(list(map(str, sys.path)))]
        self._started.append(child := subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        if self._closed:
            child.kill()
        return child

    def run(self, trial: bytes, data: bytes, seconds: float | None, fresh: bool = False) -> Record:
        """The run's record, which is a failure if its process dies or takes longer than `seconds`."""
        child = self._take(fresh)
        overdue = threading.Event()
        began = False
        requests = cast(IO[bytes], child.stdin)
        replies = cast(IO[bytes], child.stdout)

        def end() -> None:
            overdue.set()
            child.kill()

        timer = threading.Timer(seconds or 0, end)
        try:
            _send(requests, (trial, data))
            if (record := pickle.load(replies)) is None:
                began = True
                if seconds:
                    timer.start()
                record = pickle.load(replies)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            _stop(child)
            if overdue.is_set():
                return failure(TimeoutError(f"the run passed its limit of {seconds:g} seconds"))
            if not (began or fresh or self._closed):  # it had left for want of work
                return self.run(trial, data, seconds, fresh=True)
            return failure(ChildProcessError(f"the run's process died, with exit code {child.returncode}"))
        finally:
            timer.cancel()
        self._idle.append(child)
        return record

    def close(self) -> None:
        """End every process, busy or not."""
        self._closed = True
        for child in self._started:
            child.kill()
        for child in self._idle:
            _stop(child)
