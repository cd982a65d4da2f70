"""Fills the figures of the manual and the README: `python -m tools.docs.results_page`."""

import re

from dela_tf.reports.tables import markdown
from dela_tf.support.files import write_text
from tools.benchmarks.measure import RESULTS
from tools.docs import labelling_tables, result_tables, workflow_tables

PAGES = (
    *(RESULTS.with_name(f"{name}.md") for name in ("results", "speed", "research")),
    RESULTS.parents[1] / "README.md",
)


def refreshed(page: str) -> str:
    """The page with everything between `<!-- name -->` and `<!-- end -->` written anew."""

    def fill(match: re.Match[str]) -> str:
        content = (vars(result_tables) | vars(workflow_tables) | vars(labelling_tables))[match[1]]()
        text = content if isinstance(content, str) else markdown(content)
        return f"<!-- {match[1]} -->\n{text}<!-- end -->"

    return re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", fill, page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in PAGES:
        write_text(path, refreshed(path.read_text("utf-8")))
