"""Like `result_tables`, for the figures on a teacher and on the labelling page."""

from dela_tf.reports.tables import Table, markdown
from dela_tf.support.files import read_json
from tools.benchmarks.measure import RESULTS
from tools.docs.result_tables import AP, figures


def teacher() -> str:
    """Each student's test figures, and what asking the teacher adds."""
    cases = read_json(RESULTS / "teacher.json")["cases"]
    asking = cases.pop("asking")
    cases |= {f"GoEmotions, {name}": found for name, found in cases.pop("emotions").items()}
    table = figures(cases, dict.fromkeys((AP, "micro_f1", "tags_per_true_tag"), ".3f"))
    return (
        f"{markdown(table)}\nWith `--ask 0.2`, {asking['asked']} of banking's {asking['rows']} "
        f"test rows went to the teacher, and micro-F1 was {asking['micro_f1']:.3f}.\n"
    )


def label_person() -> Table:
    """The model after 200 decisions, beside one from as many random rows."""
    cases = read_json(RESULTS / "label_person.json")["cases"]
    cases["200 random rows"] = read_json(RESULTS / "few_rows.json")["cases"]["banking, 200"]
    formats = {AP: ".3f", "micro_f1": ".3f", "corrections": ".2f", "intervals": "d", "held": "d"}
    return figures({name: dict.fromkeys(formats) | case for name, case in cases.items()}, formats)


def teach_scale() -> Table:
    """The cost of `dela teach` itself."""
    marks = read_json(RESULTS / "teach_scale.json")["marks"]
    return figures(marks, {"seconds": ".0f", "megabytes": "d"})


def label_speed() -> str:
    """How quickly the page and its model answer."""
    found = read_json(RESULTS / "label_speed.json")
    large, banking = found["large"], found["banking"]
    return (
        f"With 100,000 rows and 1,000 tags, the first row showed after {large['up_seconds']:.1f} "
        f"seconds. Over 60 decisions, the next row took a median of {large['median_ms']:.0f} ms, "
        f"and at worst {large['worst_ms']:.0f}. On banking, the first model took "
        f"{banking['first_model_seconds']:.0f} seconds. After 60 decisions, the suggestions "
        f"followed from one more within {banking['correction_seconds']:.0f} seconds, in the worst "
        "of three tries.\n"
    )
