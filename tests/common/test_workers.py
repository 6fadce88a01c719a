import _thread
import signal
import threading
import time

import pytest

from prompt_opt.common.workers import interruptible


@pytest.fixture
def ctrl_c_is_heard():
    """A job that a shell starts in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_also_ends_the_call_that_it_leaves(ctrl_c_is_heard):
    ended = threading.Event()

    def call():
        try:
            time.sleep(0.05)
            _thread.interrupt_main()
            for _ in range(6000):
                time.sleep(0.01)
        except SystemExit:
            ended.set()
            raise

    with pytest.raises(KeyboardInterrupt):
        interruptible(call)
    assert ended.wait(30)
