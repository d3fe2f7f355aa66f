"""A program as a library folder, which the Arduino IDE and PlatformIO take as it is."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from leanmargin._data.files import atomic_path
from leanmargin._device.footprint import footprint
from leanmargin._device.program import Program
from leanmargin.export._c_header import describe_inputs, templates, write_header
from leanmargin.export._spelling import identifiers

MANIFEST, SIGNATURE = "library.properties", b"author=leanmargin"
TAKEN = ("arduino", "math", "stdint", "stdio", "stdlib", "string", "stream", "print", "time")


def check_folder(folder: Path) -> None:
    """Refuse a place where writing would fail, or would mix with other files."""
    if not folder.resolve().parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {folder}: the folder above it does not exist. Create it first."
        )
    manifest = folder / MANIFEST
    is_earlier = manifest.is_file() and SIGNATURE in manifest.read_bytes()
    if folder.exists() and not is_earlier and (folder.is_file() or any(folder.iterdir())):
        raise FileExistsError(
            f"{folder} exists, and is not a library that leanmargin wrote. Name a new folder."
        )


def write_library(program: Program, name: str, folder: Path) -> None:
    check_folder(folder)
    folder = folder.resolve()
    files = _files(program, name, *identifiers([folder.name], "Model"))
    if folder.exists():  # an earlier export keeps whatever the user has added to it
        _write(files, folder)
        return
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as drafts:
        _write(files, Path(drafts, "library"))
        Path(drafts, "library").rename(folder)


def _write(files: dict[str, str], folder: Path) -> None:
    with ExitStack() as unfinished:  # no file is replaced until all are written
        for place, text in files.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            unfinished.enter_context(atomic_path(folder / place)).write_bytes(text.encode())


def _files(program: Program, name: str, library: str) -> dict[str, str]:
    header, front = f"{library}.h", program.front
    if library.lower() in TAKEN:
        raise ValueError(
            f"A library named {library} would hide the compiler's {header}. Rename it."
        )
    source = write_header(program, name, self_test=True)
    context = (front.constants if front else {}) | {
        "name": name,
        "NAME": name.upper(),
        "library": library,
        "header": header,
        "program": program,
        "fixed": program.fixed,
        "output": program.predictor.head.output.value,
        "inputs": describe_inputs(program),
        "footprint": footprint(program),
    }
    sources = {
        MANIFEST: "arduino/library.properties.jinja",
        "README.md": "arduino/README.md.jinja",
        "examples/Predict/Predict.ino": front.sketch if front else "arduino/predict.ino.jinja",
        "examples/SelfTest/SelfTest.ino": "arduino/self_test.ino.jinja",
    }
    files = {place: templates().get_template(own).render(context) for place, own in sources.items()}
    return files | {f"src/{header}": source}
