"""Generated data whose labels can be learnt."""

import numpy as np
import pandas as pd

WORDS = ["alpha", "beta", "gamma", "delta", "écho", "ёжик", "it's", "the", "of", "and", "!", "ok"]
CUES = {"billing": "invoice", "damage": "broken", "delay": "late", "login": "password"}
MARKUP = "<img src=x onerror=alert(1)>"
FILLERS = "we you please help order today again still thanks my the a with about from now".split()  # noqa: SIM905


def matrix_task(rows=600, features=20, labels=6, seed=0):
    """Each label is a threshold on a fixed linear function. The columns differ in scale."""
    x = np.random.default_rng(seed).standard_normal((rows, features))
    weights = np.random.default_rng(99).standard_normal((features, labels))
    y = x @ weights > 0.5 * np.sqrt(features)
    return (x * np.linspace(0.5, 2, features)).astype("f"), y.astype("f")


def table_task(rows=500, seed=0):
    """One label follows a number, one a category, and two follow words."""
    random = np.random.default_rng(seed)
    age = random.normal(40, 10, rows).round(1)
    city = random.choice(["Oslo", "NA", "None", "São Paulo"], rows)
    notes = [" ".join(random.choice(WORDS, 5)) + random.choice([" 猫が好き", ""]) for _ in age]
    table = pd.DataFrame(
        {
            "id": [f"{row:04d}" for row in range(rows)],
            "Age (years)": np.where(random.random(rows) < 0.1, np.nan, age),
            "city": city,
            "member": random.choice(["yes", "no"], rows),
            "note": notes,
        }
    )
    rules = {
        "old": age > 45,
        "=north": city == "Oslo",
        "greek": ["alpha" in note for note in notes],
        "猫": ["猫" in note for note in notes],
    }
    return table, [[name for name, holds in rules.items() if holds[row]] for row in range(rows)]


def write_table_task(path, rows=500, seed=0):
    table, tags = table_task(rows, seed)
    table.assign(tags=["|".join(row) or "[]" for row in tags]).to_csv(path, index=False)
    return path


def write_matrix_task(path, **options):
    x, y = matrix_task(**options)
    np.savez(path, X=x, Y=y)
    return path


def tickets(rows=800, seed=0, cues=CUES, share=0.25, contacts=False):
    """Messages of filler words. A tag's cue word shows far more often if the row has the tag."""
    random, records = np.random.default_rng(seed), []
    for _ in range(rows):
        tags = [tag for tag in cues if random.random() < share]
        words = list(random.choice(FILLERS, 8))
        for tag, cue in [*cues.items()] * 2:
            words += [cue] * (random.random() < (0.6 if tag in tags else 0.05))
        record = {"message": " ".join(random.permutation(words)), "tags": "|".join(tags) or "[]"}
        if contacts:
            person = random.integers(rows // 3)
            record["email"] = f"Person{person:03d}x@example.org"
            record["message"] += random.choice(
                [
                    f" write to person{person:03d}x@example.org",
                    " call +44 20 7946 0958",
                    " card 4111111111111111",
                    " see https://shop.example.com/orders/a9f3k2?token=s3cr3tz",
                ]
            )
        records.append(record)
    return pd.DataFrame(records)
