"""Writes `docs/reference.md` from the commands and docstrings.

Run `python -m tools.docs.reference_page`.
"""

import inspect
from importlib import import_module
from typing import Any

import typer

from dela_tf.cli.data_options import READING_FLAGS
from dela_tf.cli.main import app
from dela_tf.reports.tables import markdown
from dela_tf.support.files import write_text
from tools.benchmarks.measure import RESULTS

PAGE = RESULTS.with_name("reference.md")
_PARTS = (
    "data datasets metrics encoders models layers losses training experiments serving reports lite "
    "labelling"
)
MODULES = ["dela_tf", *(f"dela_tf.{part}" for part in _PARTS.split())]
_INTRODUCTION = """# Reference

`python -m tools.docs.reference_page` writes this page from the code. `dela COMMAND --help` and
Python's `help()` say more. Results go to standard output and progress to standard error.
A fault in the input exits with 2, a failed check or write with 1, and an interrupted run with 130
or 143. `dela --verbose COMMAND` shows TensorFlow's own logs.
"""


def _flags(options: list[Any]) -> str:
    rows = [["flag", "default", "meaning"]]
    for option in options:
        value = "" if option.is_flag else f" {option.metavar or 'VALUE'}"
        default = "required" if option.required else option.default
        shown = "" if default is None or default is False else str(default)
        rows.append([" / ".join(option.opts + option.secondary_opts) + value, shown, option.help])
    return markdown(rows)


def commands() -> list[str]:
    """A section per command, and one for the flags that they share."""
    sections = []
    shared: dict[str, Any] = {}
    for name, command in typer.main.get_command(app).commands.items():  # type: ignore[attr-defined]
        options = [p for p in command.params if p.param_type_name == "option"]
        reading = {option.name: option for option in options if option.name in READING_FLAGS}
        shared |= reading
        usage = " ".join(["dela", name, *(p.metavar for p in command.params if p not in options)])
        more = " It takes [the flags for reading](#reading-data)." * bool(reading)
        own = _flags([option for option in options if option.name not in reading])
        sections.append(f"### `{usage}`\n\n{command.help.splitlines()[0]}{more}\n\n{own}")
    note = (
        "A RUN remembers these, but for [those of one file](data.md#tables-as-people-save-them). "
        "The commands that take a RUN have only some of them."
    )
    return [*sections, f"### Reading data\n\n{note}\n\n{_flags(list(shared.values()))}"]


def module_section(name: str) -> str:
    """The module's public classes and functions, with their positional arguments."""
    module, lines = import_module(name), []
    for member_name in module.__all__:
        member = getattr(module, member_name)
        if inspect.isfunction(member):
            own = inspect.signature(member).parameters.values()
            positional = [p.name for p in own if p.kind is p.POSITIONAL_OR_KEYWORD]
            member_name += f"({', '.join(positional + ['...'] * (len(positional) < len(own)))})"
        elif not inspect.isclass(member):
            continue
        lines.append(f"- `{member_name}`: {member.__doc__.splitlines()[0]}\n")
    return f"### `{name}`\n\n{''.join(lines)}"


def page() -> str:
    """The whole page."""
    api = map(module_section, MODULES)
    return "\n".join([_INTRODUCTION, "## Commands\n", *commands(), "## Python\n", *api])


if __name__ == "__main__":
    write_text(PAGE, page())
