"""`dela teach`."""

import re
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dela_tf.cli import model_options as flags
from dela_tf.cli.data_options import Reading, reads_new_data
from dela_tf.cli.loading import check_suffix
from dela_tf.cli.output import print_json, say
from dela_tf.support.errors import InputError
from dela_tf.support.files import to_json

if TYPE_CHECKING:
    from dela_tf.labelling import Taught, Teacher
    from dela_tf.labelling.teaching import Preview

Endpoint = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An OpenAI-compatible server, as http://127.0.0.1:8080/v1."),
]
TeacherName = Annotated[
    str | None,
    typer.Option("--teacher", metavar="MODEL", help="The language model on that server."),
]
Concurrency = Annotated[
    int, typer.Option(min=1, max=256, metavar="N", help="The most requests at a time.")
]


def teacher_at(endpoint: str | None, model: str | None, concurrency: int) -> "Teacher":
    """Return the teacher that the flags name. There is no default."""
    from dela_tf.labelling import Teacher

    if not (endpoint and model):
        raise InputError("Say where the rows may be sent: give --endpoint URL and --teacher MODEL.")
    return Teacher(endpoint, model, concurrency)


@reads_new_data
def teach(
    reading: Reading,
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A file or a folder of rows to label.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The .csv or .jsonl file to write.")
    ] = None,
    endpoint: Endpoint = None,
    teacher: TeacherName = None,
    rows: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Label a random N rows, and no more.")
    ] = None,
    write: Annotated[
        int, typer.Option(min=0, metavar="N", help="Also have N rows written, for rare tags.")
    ] = 0,
    propose: Annotated[
        int | None, typer.Option(min=1, max=200, metavar="N", help="Draft N tags; label nothing.")
    ] = None,
    examples: Annotated[
        str | None, typer.Option(metavar="FILE", help="People's rows, to show to the teacher.")
    ] = None,
    concurrency: Concurrency = 8,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show a request and the job's size; send nothing.")
    ] = False,
    overwrite: flags.Replace = False,
    as_json: flags.Json = False,
) -> None:
    """Have a language model label rows, for `dela train` to learn from. Run it again to resume."""
    from dela_tf import labelling
    from dela_tf.labelling.inventing import proposal_query
    from dela_tf.labelling.teaching import Preview

    model = teacher_at(endpoint, teacher, concurrency)
    if out is None and not dry_run:
        raise InputError("Name the file to write with --out.")
    if propose:
        if data is None or rows or write or examples or "label_descriptions" in reading:
            raise InputError("--propose takes DATA alone; label the rows in a second command.")
        if dry_run or out is None:
            request = model.request(
                proposal_query(data, propose, model.model, **reading).question()
            )
            return _print_preview(Preview(request, 1, len(to_json(request)) // 4), as_json)
        check_suffix(out, ".csv")
        tags = labelling.propose(data, propose, model, out, **reading)
        if as_json:
            return print_json({"out": out, "tags": tags})
        return say(
            f"Wrote {len(tags)} tags to {out}. Edit them, and give it as --label-descriptions."
        )
    if "label_descriptions" not in reading:
        raise InputError(
            "List the tags in --label-descriptions, or have some drafted with --propose."
        )
    job = {"rows": rows, "write": write, "examples": examples, **reading}
    if dry_run or out is None:
        return _print_preview(labelling.preview(data, model, out, **job), as_json)
    done = labelling.teach(data, model, out, overwrite=overwrite, verbose=True, **job)
    if as_json:
        return print_json({"out": out, **asdict(done)})
    _print_summary(done, out, reading["label_descriptions"])


def _print_preview(preview: "Preview", as_json: bool) -> None:
    if as_json:
        return print_json(preview._asdict())
    if preview.request is not None:
        for line in to_json(preview.request).split("\n"):
            say(re.sub(r"(base64,.{20})[^\"]+", r"\1...", line))
    say(
        f"The job would send {preview.requests:,} such requests, with about {preview.tokens:,} "
        "tokens of input in all. Nothing was sent."
    )


def _print_summary(done: "Taught", out: Path, descriptions: str) -> None:
    say(
        f"Wrote {done.rows:,} rows to {out}: {done.by_teacher:,} with a model's tags, "
        f"{done.by_people:,} with people's, and {done.unknown:,} without any yet."
    )
    say(f"This run sent {done.asked:,} requests, which used {done.tokens:,} tokens.")
    if done.faults:
        causes = "; ".join(f"{count:,} {fault}" for fault, count in done.faults.items())
        say(f"Some requests failed ({causes}). The same command asks for those rows again.")
    names = shlex.join([str(out), "--label-descriptions", descriptions])
    say(f"Next: dela train {names} --out RUN")
