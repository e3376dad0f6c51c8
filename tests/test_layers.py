"""The shape that docs/architecture.md describes."""

import ast
import graphlib
import inspect
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from typed_keywords import stub

import streamppm
from streamppm.options import DECLARED, LIKELIHOODS
from streamppm.training.trainers import TRAINERS

ROOT = Path(__file__).parents[1]
CONNECTORS = "urls errors forks options cells bad_rows values schema formats sources row_counts "
CONNECTORS += "read_result omissions roles checking table_cells log listed_ids reading"
PRODUCT = "version errors phrases conditions options progress memory mapped accumulators "
PRODUCT += "predictive estimators storage engine state training evaluation report api __init__ cli "
PRODUCT += "__main__"
LIGHT = {"errors", "options", "urls"}
INTERFACE = LIGHT | {"cells", "row_counts", "reading"}
NATIVE = "__init__ arrays kernel_cache kernels vectors"
LAYERS = [("streamppm_native", name) for name in NATIVE.split()]
LAYERS += [("streamppm_connectors", name) for name in ["__init__", *CONNECTORS.split()]]
LAYERS += [("streamppm", name) for name in PRODUCT.split()]
PATHS = {
    ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__"): path
    for base in (ROOT, ROOT / "connectors", ROOT / "native")
    for path in sorted(base.glob("streamppm*/**/*.py"))
}
NODES = {module: list(ast.walk(ast.parse(path.read_text()))) for module, path in PATHS.items()}


def layer_of(module):
    return LAYERS.index((*module.split("."), "__init__")[:2])


def imports_of(module):
    """Wherever they stand: inside a function, or for the type checker alone."""
    for node in NODES[module]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in PATHS)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield from [each for each in (name, node.module) if each in PATHS][:1]


def test_each_layer_imports_only_from_those_before_it():
    imports = [(module, name) for module in PATHS for name in imports_of(module)]
    assert imports
    assert not [(module, name) for module, name in imports if layer_of(name) > layer_of(module)]


def test_the_product_imports_the_connectors_through_their_interface():
    product = (module for module in PATHS if module.split(".")[0] == "streamppm")
    imported = {name.partition(".")[::2] for module in product for name in imports_of(module)}
    assert {name for package, name in imported if package == "streamppm_connectors"} == INTERFACE


def test_the_light_modules_load_no_numerical_library():
    code = "".join(f"import streamppm_connectors.{name}\n" for name in LIGHT)
    code += "import sys; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert {"numpy", "pyarrow", "numba", "polars"}.isdisjoint(done.stdout.split())


def test_no_files_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter({module: set(imports_of(module)) for module in PATHS})
    assert sorted(order.static_order()) == sorted(PATHS)  # a circle raises, and names its files


def test_no_two_classes_share_a_name():
    classes = (node for nodes in NODES.values() for node in nodes if isinstance(node, ast.ClassDef))
    names = Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, count in names.items() if count > 1] == []


def test_only_sources_know_the_kinds_of_part():
    knowing = {
        module for module, path in PATHS.items() if re.search(r"[a-z]Part\b", path.read_text())
    }
    assert {module.rpartition(".")[0] for module in knowing} == {"streamppm_connectors.sources"}


@pytest.mark.parametrize("name", sorted(TRAINERS.keys() - set(LIKELIHOODS)))
def test_a_trainers_name_stands_in_its_own_file_alone(name):
    naming = [
        module
        for module, path in PATHS.items()
        if re.search(rf'(?<!layout=")\b{name}\b', path.read_text())
    ]
    assert naming == ["streamppm.training.trainers", TRAINERS[name].__module__]


def test_the_public_names_are_kept():
    promised = (
        "Model Result StreamPPMError Summary __version__ estimate fit forget history load_model "
    )
    promised += "merge summarize update verify"
    assert sorted(streamppm.__all__) == promised.split()
    assert all(getattr(streamppm, name) for name in streamppm.__all__)
    with pytest.raises(AttributeError):
        streamppm.Options  # noqa: B018


def test_every_option_is_a_typed_keyword():
    assert (ROOT / "streamppm/api/typed.pyi").read_text() == stub(), "Run `make keywords`."
    for name in ("summarize", "estimate", "update", "merge", "fit", "verify"):
        parameters = inspect.signature(getattr(streamppm, name)).parameters
        assert DECLARED.keys() <= parameters.keys()
        assert parameters["theta"].annotation == float | None
