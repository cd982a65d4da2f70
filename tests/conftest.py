import contextlib
import functools
import gc
import os
import random
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import wrapt
from hypothesis import settings

from dela_tf.support import check_process
from tests import tiny_encoders
from tests.samples import CUES, MARKUP, matrix_task, table_task, tickets

# The tests run in two processes; more threads than cores only slow them down.
for variable in ("TF_NUM_INTRAOP_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

GUARD = Path(__file__).with_name("network_guard")
runpy.run_path(GUARD / "sitecustomize.py")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(GUARD), os.getenv("PYTHONPATH")]))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@wrapt.when_imported("tensorflow.python.util.tf_stack")
def quick_tracing(tf_stack):
    """TensorFlow walks pytest's deep stack for every operation, only to quote it in errors."""
    tf_stack.extract_stack = functools.cache(tf_stack.extract_stack)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share fixtures share a process: those of one file, model or export."""
    for item in items:
        model = item.callspec.params.get("trained") if hasattr(item, "callspec") else None
        exports = "exports" * ("exported" in item.fixturenames)
        lite = "lite" * bool({"messages", "every_kind"} & set(item.fixturenames))
        item.add_marker(pytest.mark.xdist_group(model or exports or lite or item.path.stem))
        if model not in (None, "dela"):  # `make check` runs the models' contract for DELA alone.
            item.add_marker(pytest.mark.slow)
    # The slow files start first, so that both processes end together.
    items.sort(key=lambda item: not item.parent.get_closest_marker("slow"))
    gc.freeze()  # Or every collection would walk all that TensorFlow imported.


@pytest.fixture(scope="session", autouse=True)
def network_attempts(tmp_path_factory):
    """The file in which the guard lists every attempt to reach beyond loopback."""
    (path := tmp_path_factory.mktemp("guard") / "attempts").touch()
    os.environ["DELA_TEST_ATTEMPTS"] = str(path)
    return path


@pytest.fixture(autouse=True)
def stays_on_loopback(network_attempts, request, monkeypatch):
    if request.node.get_closest_marker("downloads"):
        monkeypatch.setenv("DELA_TEST_HOSTS", "huggingface.co hf.co")
    yield
    attempts = network_attempts.read_text()
    network_attempts.write_text("")
    assert not attempts, "The test tried to reach beyond loopback."


@pytest.fixture(autouse=True)
def own_random_state():
    """Whatever is not given a seed draws the same values, whichever tests ran before."""
    random.seed(0)
    np.random.seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("DELA_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DELA_DATA does not name a folder of real data")
    return Path(folder).absolute()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DELA_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DELA_TEXT_ENCODER", "none")  # A test downloads no model unless it asks to.
        yield


@pytest.fixture(scope="session")
def text_preset(tmp_path_factory):
    return tiny_encoders.write_text_preset(tmp_path_factory.mktemp("text"))


@pytest.fixture(scope="session")
def picture_preset(tmp_path_factory):
    return tiny_encoders.write_picture_preset(tmp_path_factory.mktemp("picture"))


@pytest.fixture
def tiny_defaults(text_preset, picture_preset, monkeypatch):
    """The default encoders are tiny ones, so that nothing is downloaded."""
    from dela_tf.embedders import catalogue

    monkeypatch.setattr(catalogue, "DEFAULTS", {"text": text_preset, "image": picture_preset})
    monkeypatch.setenv("DELA_TEXT_ENCODER", str(text_preset))


@pytest.fixture(scope="session", autouse=True)
def exports_checked_here():
    """Exports get their usual check, without the seconds that a new process takes to start."""

    def check(folder):
        from dela_tf.serving import checker

        return checker.check(folder)

    stand_ins = {"check_in_a_new_process": check, "started_early": contextlib.nullcontext}
    usual = {name: getattr(check_process, name) for name in stand_ins}
    with mock.patch.multiple(check_process, **stand_ins):
        yield usual


@pytest.fixture
def exports_checked_in_a_new_process(exports_checked_here):
    with mock.patch.multiple(check_process, **exports_checked_here):
        yield


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Later collections skip what has outlived a file's tests, such as the libraries' objects."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def dela(capsys, monkeypatch):
    """Run the command in this process."""
    from dela_tf.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["dela", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def matrix_classifier():
    from dela_tf import Classifier

    return Classifier(epochs=8, random_state=0).fit(*matrix_task())


@pytest.fixture(scope="session")
def table_classifier():
    from dela_tf import Classifier

    return Classifier(epochs=12, at_least_one=True, random_state=0).fit(*table_task())


@pytest.fixture(scope="session")
def messages(tmp_path_factory):
    """A model of one text as a RUN and a TFLite file, and new rows. One label looks like markup."""
    import dela_tf
    from dela_tf import Classifier, serving

    folder, cues = tmp_path_factory.mktemp("messages"), {**CUES, MARKUP: "shout"}
    table, rows = tickets(600, cues=cues), tickets(90, seed=1, cues=cues)
    table.to_csv(folder / "train.csv", index=False)
    classifier = Classifier(random_state=0).fit(
        dela_tf.read(folder / "train.csv", label_list="tags")
    )
    classifier.save(folder / "run")
    serving.export_tflite(classifier, folder / "model.tflite")
    rows.insert(0, "id", [f"r{k}" for k in range(len(rows))])
    rows.to_csv(folder / "rows.csv", index=False)
    paths = {"run": "run", "lite": "model.tflite", "file": "rows.csv", "training": "train.csv"}
    return SimpleNamespace(
        classifier=classifier, rows=rows, **{key: folder / name for key, name in paths.items()}
    )


@pytest.fixture
def tab():
    """A page in Chromium, which lists its `faults` and the `addresses` that it asked for."""
    path = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if path is None:
        pytest.skip("there is no Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
        page = playwright.chromium.launch(executable_path=path, args=[loopback]).new_page()
        page.faults, page.addresses = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: page.faults.append(fault))
        page.on("request", lambda request: page.addresses.append(request.url))
        yield page
