import json

import pytest

import dela_tf
from dela_tf import InputError
from dela_tf.run import folder as run_folder


@pytest.fixture
def run(matrix_classifier, tmp_path):
    matrix_classifier.save(tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize("pattern", ["model-*", "encoder-*", "run.json"])
def test_a_truncated_run_gets_a_clear_error(run, pattern):
    path = next(run.glob(pattern))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="is damaged"):
        dela_tf.load(run)


def test_a_newer_format_gets_a_clear_error(run):
    (run / "run.json").write_text(json.dumps({"format_version": run_folder.FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="upgrade dela_tf"):
        dela_tf.load(run)


def test_a_failed_save_keeps_the_earlier_run_and_a_later_one_tidies(
    run, table_classifier, monkeypatch
):
    def full_disk(*_):
        raise OSError("No space left on device")

    (run / "notes.txt").write_text("mine")
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(run_folder, "write_json", full_disk)
        table_classifier.save(run)
    assert len(dela_tf.load(run).label_names_) == 6
    table_classifier.save(run)
    assert len(dela_tf.load(run).label_names_) == 4
    assert len(list(run.iterdir())) == 7
    assert (run / "notes.txt").read_text() == "mine"
