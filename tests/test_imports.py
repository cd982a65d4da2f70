import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dela_tf
from dela_tf import models

ROOT = Path(dela_tf.__file__).parent
# A module may import only from its own entry and from earlier ones.
ORDER = """support data datasets metrics features internals layers losses embedders encoders models
run lite reasons pages training serving reports batch server classifier labelling experiments cli
__main__""".split()  # noqa: SIM905


def imports(path):
    """Every name that a file imports from this package, wherever in the file."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("dela_tf"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        rank = ORDER.index(path.relative_to(ROOT).parts[0].removesuffix(".py"))
        wrong += [(path, name) for name in imports(path) if ORDER.index(name.split(".")[1]) > rank]
    # `auto` is a model that trains others, and imports the training code when it is fitted.
    assert {(path.name, name.rpartition(".")[0]) for path, name in wrong} == {
        ("auto.py", "dela_tf.training.ensemble")
    }


def test_training_names_no_particular_scorer():
    from dela_tf.models.scorers.base import SCORERS

    names = [*(cls.__name__ for cls in SCORERS.values()), *(f'"{title}"' for title in SCORERS)]
    named = {
        (path.name, name)
        for path in (ROOT / "training").glob("*.py")
        for name in names
        if name in path.read_text("utf-8")
    }
    assert named == {("ensemble.py", '"linear"')}  # There it is the zoo's model of that name.


def test_no_modules_import_each_other_in_a_circle():
    files = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path
        for path in ROOT.rglob("*.py")
    }
    graph = {
        module: {name if name in files else name.rpartition(".")[0] for name in imports(path)}
        for module, path in files.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 100


def test_private_names_of_libraries_stay_in_one_module():
    private = re.compile(r"keras(_tuner|_hub)?\.(src|engine)|tensorflow\.(\w+\.)?(python|core)")
    users = [path.name for path in ROOT.rglob("*.py") if private.search(path.read_text("utf-8"))]
    assert users == ["internals.py"]


@pytest.mark.parametrize(
    "imports",
    [
        "import dela_tf, sys; assert 'keras' not in sys.modules; import keras",
        "import keras, dela_tf",
        "import dela_tf, tensorflow, keras",
    ],
)
@pytest.mark.slow
def test_importing_the_package_is_enough_to_load_a_keras_file(imports, tmp_path):
    model = models.DELA(3)
    model.build((None, 4))
    model.save(path := tmp_path / "model.keras")
    program = f"{imports}; print(type(keras.saving.load_model({str(path)!r})).__name__)"
    printed = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True)
    assert printed.stdout.split() == [b"DELA"]


@pytest.mark.slow
def test_predicting_imports_no_library_that_only_training_needs(tmp_path):
    x, y = np.eye(30, dtype="f"), np.eye(3)[np.arange(30) % 3]
    dela_tf.Classifier(epochs=1).fit(x, y).save(tmp_path / "run")
    np.savez(tmp_path / "rows.npz", x=x, y=y)
    command = [sys.executable, "-X", "importtime", "-m", "dela_tf", "--verbose", "predict"]
    done = subprocess.run(
        [*command, "run", "rows.npz"], capture_output=True, text=True, cwd=tmp_path
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert len(done.stdout.splitlines()) == 31 and "keras.src.layers" in imported
    assert not imported & {"sklearn.base", "matplotlib.colors", "scipy.stats._stats_py"}


def test_the_command_keeps_to_tensorflow_whatever_keras_is_set_to(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    subprocess.run([sys.executable, "-m", "dela_tf", "models"], check=True, capture_output=True)
