"""No command replaces what it reads, a person's work or another model."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time

import pytest

from tests.samples import CUES, tickets


@pytest.fixture
def mine(messages, tmp_path):
    return shutil.copy(messages.file, tmp_path / "mine.csv")


def test_no_spelling_hides_an_input(dela, messages, mine, tmp_path):
    (link := tmp_path / "link.csv").symlink_to(mine)
    os.link(mine, hard := tmp_path / "hard.csv")
    for out in (mine.as_uri(), link, hard, tmp_path / "x" / ".." / "mine.csv"):
        refused = dela("predict", messages.lite, mine, "--out", out, "--overwrite")
        assert refused.code == 2 and "overwrite the input" in refused.err
    refused = dela("predict", messages.lite, "s3://b/a.csv", "--out", "s3a://b//a.csv")
    assert "overwrite the input" in refused.err
    command = [sys.executable, "-m", "dela_tf", "predict", messages.lite, "-", "--out", mine]
    with mine.open() as given:
        done = subprocess.run([*command, "--overwrite"], stdin=given, capture_output=True)
    assert done.returncode == 2 and b"standard input" in done.stderr
    assert mine.read_bytes() == messages.file.read_bytes()


def test_the_descriptions_are_an_input_too(dela, messages, write):
    tags = write("tags.csv", "label,description\n" + "".join(f"{t},{t}\n" for t in CUES))
    flags = ("--label-list", "tags", "--label-descriptions", tags, "--out", tags, "--overwrite")
    assert "overwrite the input" in dela("audit", messages.training, *flags).err


@pytest.mark.parametrize("command", ["predict", "suggest", "explain"])
def test_a_persons_file_needs_overwrite_and_an_unchanged_output_does_not(
    dela, messages, command, tmp_path
):
    out = tmp_path / ("a.html" if command == "explain" else "a.csv")
    call = (command, messages.run, *[messages.file] * (command != "explain"), "--out", out)
    assert [dela(*call).code, dela(*call).code] == [0, 0]
    out.write_text(corrected := out.read_text() + "corrected\n")
    refused = dela(*call)
    assert refused.code == 2 and "--overwrite" in refused.err and out.read_text() == corrected
    assert dela(*call, "--overwrite").code == 0 and out.read_text() != corrected


def test_another_models_file_is_kept(dela, messages, tmp_path):
    other = shutil.copy(messages.lite, tmp_path / "other.tflite")
    refused = dela("export", messages.run, "--to", other)
    assert refused.code == 2 and "another model" in refused.err


def test_modes_and_links_are_kept(dela, messages, write, tmp_path):
    (target := write("target.csv", "")).chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    assert dela("predict", messages.lite, messages.file, "--out", link).code == 0
    assert link.is_symlink() and len(target.read_text().splitlines()) == 91
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_sigterm_leaves_nothing_behind(messages, tmp_path):
    command = [sys.executable, "-m", "dela_tf", "predict", messages.lite, "-"]
    rows = tickets(200)[["message"]].to_csv(index=False, header=False).encode()
    with subprocess.Popen([*command, "--out", tmp_path / "a.csv"], stdin=subprocess.PIPE) as run:
        run.stdin.write(b"message\n" + rows * 600)
        run.stdin.close()
        while run.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.01)
        run.terminate()
    assert run.returncode == 128 + signal.SIGTERM and not any(tmp_path.iterdir())


def test_a_target_out_of_reach_saves_nothing_and_says_what_would_hold(dela, messages, tmp_path):
    tickets(40, seed=4).to_csv(rows := tmp_path / "few.csv", index=False)
    command = ("calibrate", messages.run, rows, "--out", out := tmp_path / "promised")
    refused = dela(*command, "--min-precision", 0.9)
    assert refused.code == 2 and "more labelled rows" in refused.err and not out.exists()
    level = refused.err.partition("recall\n")[2].split()[0]
    assert 0.5 < float(level) < 0.9 and dela(*command, "--min-precision", level).code == 0
    again = dela(*command, "--min-precision", level)
    assert "--overwrite" in again.err and "--resume" not in again.err
    seen = dela(
        "calibrate", messages.run, messages.training, "--min-recall", 0.5, "--out", out / "b"
    )
    assert "Label new rows for this" in seen.err
    flags = ("--label-list", "tags", "--min-precision", 0.99, "--out", tmp_path / "run")
    assert dela("train", rows, *flags).code == 2 and not (tmp_path / "run" / "run.json").exists()
