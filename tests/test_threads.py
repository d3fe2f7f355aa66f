"""Thread limits belong to the whole process, so each scenario runs in a fresh one."""

import subprocess
import sys
import threading

import pytest
from threadpoolctl import threadpool_limits

from leanmargin import blocks


def threads_used():
    with blocks.shared_cores():
        barrier = threading.Event()
        return len(
            set(blocks.in_parallel(lambda _: (barrier.wait(0.01), threading.get_ident()), range(8)))
        )


def thread_limits_hold():
    with threadpool_limits(1):
        assert threads_used() == 1
    with threadpool_limits(2):
        assert threads_used() == 2


def an_interruption_stops_the_other_threads():
    started, blocks_done = threading.Event(), []

    def task(_):
        if threading.current_thread() is threading.main_thread():
            started.wait(10)
            raise KeyboardInterrupt
        started.set()
        blocks.in_parallel(lambda _: blocks_done.append(threading.Event().wait(0.01)), range(1000))

    with threadpool_limits(2), pytest.raises(KeyboardInterrupt), blocks.shared_cores():
        blocks.in_parallel(task, range(2))
    assert started.is_set()
    assert len(blocks_done) < 1000


@pytest.mark.parametrize("scenario", [thread_limits_hold, an_interruption_stops_the_other_threads])
def test_in_a_fresh_process(scenario):
    subprocess.run([sys.executable, __file__, scenario.__name__], check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
