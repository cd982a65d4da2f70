"""Draws the README's accuracy against labelled rows: `python -m tools.docs.few_rows_plot`."""

from matplotlib.figure import Figure

from dela_tf.support.files import read_json
from tools.benchmarks.measure import RESULTS

AP = "average_precision"


def draw() -> Figure:
    """Plot banking's test figures, ours and the peers'."""
    cases = read_json(RESULTS / "few_rows.json")["cases"]
    ours = {
        int(name.split()[1]): case for name, case in cases.items() if name.startswith("banking, ")
    }
    lines = {
        "dela_tf": {rows: case[AP] for rows, case in ours.items()},
        "Logistic regression": {n: case["logistic_regression"] for n, case in ours.items() if n},
        "SetFit": {int(rows): case[AP] for rows, case in cases["SetFit"].items()},
    }
    axes = (figure := Figure((6.4, 3.6), 130, layout="constrained")).subplots()
    for (name, points), marker in zip(lines.items(), "os^", strict=True):
        axes.plot(*zip(*sorted(points.items()), strict=True), marker=marker, label=name)
    axes.set_xscale("symlog", linthresh=10, linscale=0.4)
    axes.set_xticks(list(ours), [f"{rows:,}" for rows in ours])
    axes.set(xlabel="Labelled rows", ylabel="Average precision", ylim=(0, 1), xlim=(-2, 2200))
    axes.set_title("Banking messages with 48 tags, all on MiniLM")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure


if __name__ == "__main__":
    draw().savefig(RESULTS.parent / "few_rows.png")
