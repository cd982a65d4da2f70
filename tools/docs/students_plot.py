"""Draws accuracy against the time for one row: `python -m tools.docs.students_plot`."""

from matplotlib.figure import Figure

from dela_tf.support.files import read_json
from tools.benchmarks.measure import RESULTS

MARKERS = {"all": "s", "auto": "D", "student": "o", "model2vec": "^"}


def draw() -> Figure:
    """Plot each data set that has a peer, with ONNX Runtime's time as a line."""
    cases = read_json(RESULTS / "students.json")["cases"]
    cases = {name: models for name, models in cases.items() if "model2vec" in models}
    figure = Figure((10, 3), 110, layout="constrained")
    for axes, (title, models) in zip(figure.subplots(1, len(cases)), cases.items(), strict=True):
        for number, (name, marker) in enumerate(MARKERS.items()):
            if own := models.get(name):
                point, label = (
                    (own["one_row_ms"], own["average_precision"]),
                    name.replace("all", "all layers"),
                )
                axes.plot(*point, marker, color=f"C{number}", label=label)
        axes.axvline(
            models["ONNX Runtime"]["one_row_ms"], color="grey", ls=":", label="ONNX Runtime"
        )
        axes.set(title=title, xscale="log", xlabel="Milliseconds for one row")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Average precision")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


if __name__ == "__main__":
    draw().savefig(RESULTS.parent / "students.png")
