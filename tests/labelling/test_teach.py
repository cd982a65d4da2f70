import base64
import io
import json
import subprocess
import sys
import threading
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dela_tf
from dela_tf import labelling
from dela_tf.labelling import prompts, shortlists
from dela_tf.labelling.answers import Answers, store_for
from tests.mock_teacher import DROP, completion, failure, row_in
from tests.samples import CUES, tickets
from tests.tiny_encoders import write_picture_task


def saved(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def expected_tags(text):
    return "|".join(tag for tag, cue in CUES.items() if cue in text.split()) or "[]"


def test_rows_keep_their_cells_and_gain_tags_that_train_reads(dela, job, teacher):
    done = dela(*job.command)
    assert done.code == 0 and "60 requests, which used 1,500 tokens" in done.out
    table = saved(job.out)
    assert table[["id", "message"]].equals(job.table) and set(table["label_source"]) == {
        "model:mock"
    }
    assert table["labels"].tolist() == list(map(expected_tags, table["message"]))
    data = dela_tf.read(job.out)
    assert (
        data.by_model.all()
        and data.label_names == sorted(CUES)
        and "label_source" not in data.kinds
    )
    first = teacher.requests[0]
    schema = first["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["labels"]["items"]["enum"] == list(CUES)
    assert first["messages"][-1]["content"].endswith(job.table["message"][0])
    assert len({json.dumps(request["messages"][:-1]) for request in teacher.requests}) == 1


def test_copies_and_reruns_are_not_asked_again(dela, job, teacher):
    pd.concat([job.table, job.table.assign(id="1" + job.table["id"])]).to_csv(job.data, index=False)
    assert dela(*job.command, "--rows", 20).code == 0
    assert 20 <= (saved(job.out)["labels"] != "").sum() <= 40
    assert dela(*job.command).code == dela(*job.command).code == 0
    assert Counter(map(row_in, teacher.requests)) == Counter(job.table["message"])
    assert (saved(job.out)["labels"] != "").all()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (failure(429, "slow down"), "status 429"),
        (failure(500, "oops"), "status 500"),
        (failure(400, "the context is too long"), "status 400"),
        (DROP, "no answer"),
        (completion("{not json"), "not JSON"),
        (completion(None, refusal="I cannot"), "refused"),
        (completion('{"labels": []}', "length"), "cut off"),
        (completion({"labels": ["billing", "=cmd()"]}), "an unknown tag"),
        (completion({"labels": "billing"}), "no list of tags"),
        ((200, ["nothing"]), "no completion"),
    ],
)
def test_a_failed_row_is_unknown_and_is_the_only_one_asked_again(dela, job, teacher, fault, cause):
    good, bad = teacher.answer, job.table["message"][7]
    teacher.answer = lambda request: fault if row_in(request) == bad else good(request)
    done = dela(*job.command)
    assert done.code == 0 and f"1 {cause}" in done.out
    assert np.flatnonzero(dela_tf.read(job.out).sparse_labels.unlabelled).tolist() == [7]
    teacher.answer, teacher.requests[:] = good, []
    assert dela(*job.command).code == 0 and list(map(row_in, teacher.requests)) == [bad]


def test_a_busy_server_is_tried_again_within_the_run(dela, job, teacher):
    good, tries = teacher.answer, Counter()

    def busy_at_first(request):
        tries[row_in(request)] += 1
        return good(request) if tries[row_in(request)] > 2 else failure(429, "wait")

    teacher.answer = busy_at_first
    assert json.loads(dela(*job.command, "--json").out)["unknown"] == 0


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (failure(401, "Incorrect key hunter2-secret"), "OPENAI_API_KEY"),
        (failure(404, "no such model"), "--teacher"),
        (failure(400, "The model `mock` does not exist"), "--teacher"),
        (failure(307, "elsewhere"), "--endpoint"),
    ],
)
def test_a_wrong_key_or_model_stops_at_once(dela, job, teacher, monkeypatch, fault, remedy):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2-secret")
    teacher.answer = lambda request: fault
    done = dela(*job.command)
    assert (done.code, len(teacher.requests), job.out.exists()) == (2, 1, False)
    assert remedy in done.err and teacher.key == "Bearer hunter2-secret"
    stored = b"".join(path.read_bytes() for path in job.out.parent.iterdir())
    assert "hunter2" not in done.err + done.out and b"hunter2" not in stored


def test_a_reasoning_model_gets_the_parameters_that_it_takes(dela, job, teacher):
    good = teacher.answer

    def strict(request):
        if "max_tokens" in request:
            return failure(400, "Use 'max_completion_tokens' instead.")
        return (
            failure(400, "'temperature' is not supported")
            if "temperature" in request
            else good(request)
        )

    teacher.answer = strict
    assert json.loads(dela(*job.command, "--json").out)["by_teacher"] == 60
    assert len(teacher.requests) == 62


def test_after_a_kill_no_answered_row_is_asked_again(dela, job, teacher):
    good, waiting, released = teacher.answer, threading.Semaphore(0), threading.Event()

    def stalls_half_way(request):
        if row_in(request) in set(job.table["message"][30:]):
            waiting.release()
            released.wait(60)
        return good(request)

    teacher.answer = stalls_half_way
    command = [sys.executable, "-X", "importtime", "-m", "dela_tf", *map(str, job.command)]
    with (
        (log := job.out.with_name("log")).open("w") as stream,
        subprocess.Popen([*command, "--concurrency", "4"], stderr=stream) as process,
    ):
        assert all(waiting.acquire(timeout=60) for _ in range(4))
        assert "Another process" in dela(*job.command).err
        process.kill()
    released.set()
    teacher.requests.clear()
    assert "tensorflow" not in log.read_text() and dela(*job.command).code == 0
    assert sorted(map(row_in, teacher.requests)) == sorted(job.table["message"][30:])


def test_other_descriptions_or_another_model_are_noticed(dela, job, teacher):
    dela(*job.command)
    assert "another 'model'" in dela(*job.command, "--teacher", "other").err
    original = job.tags.read_text()
    job.tags.write_text(original.replace("says late", "is late"))
    assert "descriptions" in dela(*job.command).err and len(teacher.requests) == 60
    assert dela(*job.command, "--overwrite").code == 0 and len(teacher.requests) == 120
    job.tags.write_text(original)
    assert dela(*job.command, "--overwrite").code == 0 and len(teacher.requests) == 120


def test_a_corrected_output_is_not_replaced(dela, job):
    dela(*job.command)
    job.out.write_text(corrected := job.out.read_text().replace("model:mock", "person", 1))
    assert dela(*job.command).code == 2 and job.out.read_text() == corrected


def test_a_dry_run_shows_a_masked_request_and_sends_nothing(dela, job, teacher):
    contacts = tickets(60, contacts=True).drop(columns="tags")
    contacts.assign(plan=["free", "plus"] * 30).to_csv(job.data, index=False)
    before = set(job.out.parent.iterdir())
    done = dela(*job.command, "--dry-run")
    assert "would send 60 such requests" in done.out and "plan: free" in done.out
    assert not teacher.requests and set(job.out.parent.iterdir()) == before
    dela(*job.command)
    sent = json.dumps(teacher.requests)
    assert "xxcard" in sent and not any(s in sent for s in ("4111", "erson0", "7946", "s3cr3tz"))
    assert saved(job.out)["message"].tolist() == contacts["message"].tolist()


def test_there_is_no_default_endpoint(dela, job, teacher, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", teacher.url)
    done = dela(
        "teach", job.data, "--label-descriptions", job.tags, "--teacher", "m", "--out", job.out
    )
    assert (done.code, "--endpoint" in done.err, teacher.requests) == (2, True, [])


def test_rows_that_people_labelled_are_kept_and_examples_are_marked(dela, job, teacher, write):
    job.table.assign(tags=["login", "[]", *[""] * 58]).to_csv(job.data, index=False)
    shown = write(
        "shown.csv", f"message,tags\n{job.table['message'][5]},delay\nthe box is new,[]\n"
    )
    assert dela(*job.command, "--label-list", "tags", "--examples", shown).code == 0
    table = saved(job.out).iloc[[0, 1, 5, 60]]
    assert table["labels"].tolist() == ["login", "[]", "delay", "[]"]
    assert table["label_source"].tolist() == ["person", "person", *["person:example"] * 2]
    assert len(teacher.requests) == 57
    assert teacher.requests[0]["messages"][2]["content"] == '{"labels": ["delay"]}'


def test_pictures_are_sent_small_and_their_paths_still_lead_to_them(teacher, tmp_path):
    folder = write_picture_task(tmp_path / "data", rows=6).parent / "photos"
    Image.new("RGB", (2000, 1000)).save(folder / "large.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\0\0")
    teacher.answer = lambda request: ["red"]
    model, out = labelling.Teacher(teacher.url, "mock"), tmp_path / "out" / "taught.csv"
    assert labelling.teach(folder, model, out, label_descriptions=["red", "blue"]).by_teacher == 7
    urls = (
        request["messages"][-1]["content"][1]["image_url"]["url"] for request in teacher.requests
    )
    sent = [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]
    assert max(each.width for each in sent) == 768 and not any("exif" in each.info for each in sent)
    assert dela_tf.read(out).kinds == {"image": "image"}


def test_a_large_file_is_streamed_to_the_same_output(dela, job, monkeypatch):
    dela(*job.command)
    whole = job.out.read_text()
    monkeypatch.setattr("dela_tf.labelling.opening._MOST_BYTES_IN_MEMORY", 10)
    monkeypatch.setattr("dela_tf.labelling.teaching._ROWS_A_CHUNK", 25)
    job.out.unlink()
    assert (
        json.loads(dela(*job.command, "--json").out)["asked"] == 0 and job.out.read_text() == whole
    )


def test_too_many_tags_for_a_schema_are_shortlisted_by_their_names(job, teacher, monkeypatch):
    monkeypatch.setattr(prompts, "_MOST_VALUES", 10)
    monkeypatch.setattr(shortlists, "LENGTH", 6)
    described = {f"p{k}": f"word{k}x" for k in range(30)} | CUES
    labelling.teach(
        job.data, labelling.Teacher(teacher.url, "mock"), job.out, label_descriptions=described
    )
    for request in teacher.requests:
        offered = request["response_format"]["json_schema"]["schema"]["properties"]["labels"]
        assert len(names := offered["items"]["enum"]) == 6
        assert set(teacher.answer(request)) <= set(names)
    assert len(teacher.requests) == 60


@pytest.mark.parametrize("has_data", [True, False])
def test_rows_are_written_for_the_tags_that_the_data_lacks(dela, job, teacher, has_data):
    good = teacher.answer

    def writes(request):
        if "batch" not in (wanted := request["messages"][-1]["content"]):
            return good(request)
        tag = wanted.partition("the tag ")[2].split()[0]
        rows = [{"text": f"={wanted[:20]} {k}", "labels": [tag]} for k in range(2)]
        return completion({"rows": [*rows, {"text": "odd", "labels": ["unheard of"]}]})

    teacher.answer = writes
    job.tags.write_text(job.tags.read_text() + "refund,wants money back\n")
    command = (*job.command[: 1 + has_data], *job.command[2:], "--write", 10)
    assert json.loads(dela(*command, "--json").out)["written"] == 10
    written = saved(job.out).tail(10)
    assert (written["labels"] == "refund").sum() >= (8 if has_data else 2)
    assert written["message" if has_data else "text"].str.startswith("'=").all()
    assert json.loads(dela(*command, "--json").out)["asked"] == 0


def test_proposed_tags_are_a_file_of_descriptions(dela, job, teacher):
    tags = [{"name": name, "description": f"About {name}, mostly."} for name in ("late", "a\nb")]
    teacher.answer = lambda request: completion({"tags": tags})
    assert dela("teach", job.data, "--propose", 2, *teacher.flags, "--out", job.out).code == 0
    described = dela_tf.read(job.data, label_descriptions=job.out).options.descriptions
    assert described == {"late": "About late, mostly.", "a b": "About a b, mostly."}
    assert job.table["message"][0] in teacher.requests[0]["messages"][-1]["content"]


def test_a_store_of_a_later_version_is_refused(job):
    import sqlite3

    with sqlite3.connect(path := store_for(job.out)) as connection:
        connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(dela_tf.InputError, match="later version"), Answers.opened(path):
        pass
