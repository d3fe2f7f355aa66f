"""The shape of the source, as docs/method.md describes it."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import leanmargin

SOURCE = Path(leanmargin.__file__).parent
LAYERS = [
    {"cli"},
    {"_evaluation"},
    {"", "export", "storage", "plots", "dynamics", "_explanation"},
    {"_estimators", "_drawing"},
    {"tables", "streams"},
    {"_fit"},
    {"_device"},
    {"_learner"},
    {"_lp"},
    {"_model"},
    {"_data"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
FILES = sorted(SOURCE.rglob("*.py"))


def imports(file):
    """Yield each module that a file imports, with the names that it takes from it."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module, [alias.name for alias in node.names]
        elif isinstance(node, ast.Import):
            yield from ((alias.name, []) for alias in node.names)


def package_of(file):
    name = file.relative_to(SOURCE).parts[0].removesuffix(".py")
    return "" if name == "__init__" else name


def test_imports_point_down():
    upward = [
        f"{file.relative_to(SOURCE)} imports {module}"
        for file in FILES
        for module, _ in imports(file)
        if module.startswith("leanmargin.")
        and file != SOURCE / "streams" / "__init__.py"  # it only gathers public names
        and DEPTH[module.split(".")[1]] < DEPTH[package_of(file)]
    ]
    assert len(FILES) > 100
    assert upward == []


def module_of(file):
    return ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


def test_there_are_no_import_cycles():
    """Imports inside functions and under TYPE_CHECKING count too."""
    needs = {module_of(file): set() for file in FILES}
    for file in FILES:
        for module, names in imports(file):
            # `from package import name` takes a module, or something that the package defines.
            wanted = {
                f"{module}.{name}" if f"{module}.{name}" in needs else module for name in names
            }
            needs[module_of(file)] |= (wanted or {module}) & needs.keys()
    assert "leanmargin._lp.problem" in needs["leanmargin._lp"]
    TopologicalSorter(needs).prepare()  # raises CycleError, which lists the cycle


def test_each_class_name_is_used_once():
    counts = Counter(
        node.name.lstrip("_")
        for file in FILES
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.ClassDef)
    )
    assert counts["MCMClassifier"] == 1
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_module_takes_a_private_name_from_another():
    taken = [
        f"{file.relative_to(SOURCE)} takes {name} from {module}"
        for file in FILES
        for module, names in imports(file)
        if module.startswith("leanmargin")
        and SOURCE.parent.joinpath(*module.split(".")).with_suffix(".py").exists()
        for name in names
        if name.startswith("_")
    ]
    assert taken == []


def test_only_what_users_import_looks_public():
    public = {path.stem for path in SOURCE.iterdir() if not path.name.startswith("_")}
    assert public == {"cli", "dynamics", "export", "plots", "py", "storage", "streams", "tables"}
    inside = [file for file in FILES if file.parent.name in public - {"cli"}]
    assert [file.name for file in inside if not file.name.startswith("_")] == []


@pytest.mark.parametrize("name", ["dynamics", "export", "plots", "storage", "streams", "tables"])
def test_subpackages_load_on_first_use(name):
    assert leanmargin.__getattr__(name).__all__
    assert not hasattr(leanmargin, name + "s")


def test_tests_do_not_import_the_benchmarks():
    files = Path(__file__).parent.rglob("*.py")
    assert [f.name for f in files for module, _ in imports(f) if "benchmarks" in module] == []
