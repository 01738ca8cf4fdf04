"""Imports point down by name too. lint-imports sees statements, but not `-m` or import_module."""

import ast
import re
import tomllib

import pytest

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
CONTRACTS = PROJECT["tool"]["importlinter"]["contracts"]
LAYERS = next(contract["layers"] for contract in CONTRACTS if contract["type"] == "layers")
# The package's front door: these name every layer, and import it only when a user asks.
ABOVE_ALL = {"__init__", "__main__"}


def packages_named(source):
    """The packages of fr_hpc that a module names in its strings, or imports."""
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from re.findall(r"^fr_hpc\.(\w+)", node.module or "")
        elif isinstance(node, ast.Constant) and node not in docstrings:
            yield from re.findall(r"\bfr_hpc\.(\w+|$)", str(node.value))


def may_name(package, other):
    if not other:  # f"fr_hpc.{name}" could be any package
        return False
    for contract in CONTRACTS:
        sources, forbidden = (contract.get(f"{k}_modules", ()) for k in ("source", "forbidden"))
        if f"fr_hpc.{package}" in sources and f"fr_hpc.{other}" in forbidden:
            return False
    # Modules in no layer, such as errors and settings, lie below them all.
    own, theirs = (LAYERS.index(p) if p in LAYERS else len(LAYERS) for p in (package, other))
    return own <= theirs


@pytest.mark.parametrize(
    "source",
    [
        'TASKS = {"x": "fr_hpc.tasks.x:Y"}',
        'import_module(f"fr_hpc.cli.{name}")',
        'import_module(f"fr_hpc.{name}")',
        'command = [python, "-m", "fr_hpc.preflight.smoke"]',
        'load("fr_hpc.validation.checker")',
    ],
)
def test_a_name_that_points_up_or_across_is_caught(source):
    assert [may_name("runs", other) for other in packages_named(source)] == [False]


def test_no_module_names_a_package_above_it():
    upward = [
        f"{path.relative_to(ROOT)} names fr_hpc.{other}"
        for path in (ROOT / "fr_hpc").rglob("*.py")
        if (package := path.relative_to(ROOT / "fr_hpc").with_suffix("").parts[0]) not in ABOVE_ALL
        for other in packages_named(path.read_text())
        if not may_name(package, other)
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [("tests", r"benchmarks\b"), ("benchmarks", r"tests\b(?!\.(support|standins)\b)")],
)
def test_tests_and_benchmarks_share_only_the_support_and_the_stand_ins(folder, forbidden):
    statement = re.compile(rf"^ *(from|import) {forbidden}", re.MULTILINE)
    files = (ROOT / folder).rglob("*.py")
    assert [path for path in files if statement.search(path.read_text())] == []
