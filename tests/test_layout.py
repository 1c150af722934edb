"""Rules about the source tree as a whole."""

import ast
import re
import sys
import tomllib
from collections import Counter
from importlib.metadata import packages_distributions

from tests.support import ROOT, run_process

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [ROOT / path for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
NODES = [
    node for package in PACKAGES for path in package.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))
]


def normalize_requirement(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_a_users_own_modules_are_never_imported(tmp_path):
    for name in ("pipeline", "trainer", "collector", "dashboard", "app"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    for command in ("run", "train", "collect"):
        assert "Usage" in run_process(command, "--help", cwd=tmp_path).stdout


def test_every_package_that_is_imported_is_declared():
    imported = {alias.name for node in NODES if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in NODES if isinstance(node, ast.ImportFrom)}
    third_party = (
        {name.partition(".")[0] for name in imported} - sys.stdlib_module_names - {package.name for package in PACKAGES}
    )
    declared, providers = set(map(normalize_requirement, PROJECT["project"]["dependencies"])), packages_distributions()
    assert [name for name in third_party if declared.isdisjoint(map(normalize_requirement, providers[name]))] == []


def test_no_two_classes_share_a_name():
    names = Counter(node.name for node in NODES if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
