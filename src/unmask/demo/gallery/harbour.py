"""A made-up harbour's log: the corpus of the gallery's language model and of its n-grams."""

import numpy as np

FACTS = {
    "keeper": ("Ada", "Ben", "Cleo", "Dan"),
    "boat": ("red", "blue", "green", "white"),
    "cargo": ("salt", "wool", "tea", "rope"),
    "wind": ("calm", "fresh", "wild", "cold"),
}
QUESTION = "Who is the keeper?"
VERSE = "When evening falls across our bay, old lanterns wake and gulls fly home, while every sailor sings of land."


def log(count: int) -> list[str]:
    """Entries that state each fact, in any order, and then answer the question. Every eighth is the verse."""
    rng, entries = np.random.default_rng(0), []
    for number in range(count):
        facts = {subject: rng.choice(FACTS[subject]) for subject in rng.permutation(list(FACTS))}
        statements = " ".join(f"The {subject} is {value}." for subject, value in facts.items())
        entries.append(f"{statements} {QUESTION} {facts['keeper']}." if number % 8 else VERSE)
    return entries
