"""Writes the made-up support tickets in `examples/`: `python -m tools.docs.example_data`."""

import random
from pathlib import Path
from typing import Any

import pandas as pd

PHRASES = {
    "billing": [
        "I was charged twice",
        "the invoice is wrong",
        "my card was declined",
        "please refund the fee",
    ],
    "damage": [
        "the box was crushed",
        "the screen is cracked",
        "it arrived broken",
        "one corner is dented",
    ],
    "delivery": [
        "my parcel is late",
        "tracking has not moved",
        "it went to the wrong address",
        "nothing has arrived",
    ],
    "login": [
        "I cannot sign in",
        "the password reset fails",
        "my account is locked",
        "no code was sent",
    ],
}
DESCRIPTIONS = {
    "billing": "A charge, an invoice or a refund is wrong",
    "damage": "The goods or their box arrived broken",
    "delivery": "A parcel is late, lost or at the wrong address",
    "login": "The customer cannot sign in to the account",
}
ASIDES = ["hello", "thanks in advance", "this is about my last order", "can you help", "as before"]


def ticket(number: int) -> dict[str, Any]:
    """A message about one or two topics, which it now and then fails to mention."""
    chance = random.Random(number)
    tags = chance.sample(list(PHRASES), chance.choice([1, 1, 2]))
    parts = [chance.choice(PHRASES[tag]) for tag in tags if chance.random() < 0.93]
    parts += chance.sample(ASIDES, 2)
    chance.shuffle(parts)
    plan, days = chance.choice(["free", "plus", "business"]), round(chance.expovariate(1 / 4))
    if days + 5 * (plan == "business") + chance.gauss(0, 1) > 8:
        tags.append("urgent")
    message = " ".join(f"{part[0].upper()}{part[1:]}." for part in parts)
    row = {"id": f"T{number:04d}", "message": message, "plan": plan, "days_open": days}
    return {**row, "tags": "|".join(tags)}


def tables() -> dict[str, pd.DataFrame]:
    """Return each file's rows. The messages have only the tags that their words can show."""
    tickets = pd.DataFrame(map(ticket, range(1, 1091)))
    messages = tickets.assign(tags=tickets["tags"].str.removesuffix("|urgent"))
    return {
        "tickets": tickets[:600],
        "more_tickets": tickets[600:750],
        "messages": messages[750:1050][["message"]],
        "checked": messages[1050:][["message", "tags"]],
        "tags": pd.DataFrame(DESCRIPTIONS.items(), columns=["label", "description"]),
    }


if __name__ == "__main__":
    for name, table in tables().items():
        table.to_csv(Path(__file__).parents[2] / "examples" / f"{name}.csv", index=False)
