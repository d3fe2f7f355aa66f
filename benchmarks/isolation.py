"""Running a measurement in a process of its own, with a time limit and its own peak memory."""

import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

TIMED_OUT = "timed out"
FAILED = "failed"


def isolated(seconds: float, run: Callable[..., Any], *args: Any) -> Any:
    """Return `run(*args)`, TIMED_OUT, or FAILED if the process dies."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["leanmargin"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(sender, run, args))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(seconds) else TIMED_OUT
    except EOFError:
        return FAILED
    finally:
        process.kill()
        process.join()


def _answer(sender: Any, run: Callable[..., Any], args: tuple[Any, ...]) -> None:
    sender.send(run(*args))


def megabytes(field: str) -> float:
    """Read a field such as VmRSS, VmHWM or RssAnon for this process. Linux only."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def reset_peak() -> float:
    """Forget the peak so far, and return the memory in use."""
    Path("/proc/self/clear_refs").write_text("5")
    return megabytes("VmRSS")
