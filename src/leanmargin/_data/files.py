"""Writing a file so that an interruption leaves the old one, or none."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, with the same suffix. It replaces `destination` on success."""
    target = Path(destination).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {destination}: its folder does not exist. Create it, or choose another."
        )
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
