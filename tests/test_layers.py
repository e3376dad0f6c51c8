import ast
from pathlib import Path

import pytest

import streamppm

ROOT = Path(__file__).parents[1]
LAYERS = ["streamppm_connectors", "version", "errors", "options", "progress", "accumulators"]
LAYERS += ["predictive", "estimators", "engine", "state", "training", "evaluation", "report"]
LAYERS += ["api", "__init__", "cli", "__main__"]
SOURCES = sorted([*ROOT.glob("streamppm/**/*.py"), *ROOT.glob("connectors/**/*.py")])


def layer_of(module):
    package, *rest = module.split(".")
    return LAYERS.index(package if package != "streamppm" else [*rest, "__init__"][0])


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_layer_imports_only_from_those_before_it():
    backward = []
    for path in SOURCES:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("connectors.")
        ours = [name for name in imports_of(path) if name.startswith("streamppm")]
        backward += [(module, name) for name in ours if layer_of(name) > layer_of(module)]
    assert SOURCES
    assert not backward


def test_the_public_names_are_kept():
    promised = "Model Result StreamPPMError Summary __version__ estimate fit history load_model "
    promised += "merge summarize update verify"
    assert sorted(streamppm.__all__) == promised.split()
    assert all(getattr(streamppm, name) for name in streamppm.__all__)
    with pytest.raises(AttributeError):
        streamppm.Options  # noqa: B018
