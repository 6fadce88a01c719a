import _thread
import threading
import time

import pytest

from prompt_opt.common.workers import interruptible


def test_ctrl_c_also_ends_the_call_that_it_leaves():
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
