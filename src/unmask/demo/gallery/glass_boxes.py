"""Reports on systems whose every step can be shown, and on a scaling law, which needs no model either."""

from collections.abc import Iterator

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from unmask import glassbox, llm
from unmask.demo import loans
from unmask.demo.gallery import harbour
from unmask.demo.gallery.example import Example


def runs() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The parameters, tokens and final loss of made-up training runs."""
    parameters, tokens = (axis.ravel() for axis in np.meshgrid(np.geomspace(1e7, 1e10, 6), np.geomspace(1e9, 1e12, 6)))
    loss = 1.7 + 400 / parameters**0.34 + 1200 / tokens**0.32
    return parameters, tokens, loss * np.random.default_rng(0).lognormal(0, 0.004, len(loss))


def examples() -> Iterator[Example]:
    table, decisions = loans.history(1500)
    columns = ["Yearly income", "Loan amount", "Missed payments", "Savings"]
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(table[columns], decisions)
    path = glassbox.trace(tree, {name: loans.APPLICANT[name] for name in columns})
    yield Example("trace", "Which path did the tree take?", "glassbox.trace", path)
    reply = glassbox.Eliza().reply("I think my model is too slow")
    yield Example("eliza", "Which rule replied?", "glassbox.Eliza", reply)

    corpus = glassbox.NGrams(harbour.log(100))
    text = "Cleo hummed at the wheel: old lanterns wake and gulls fly home, while every sailor dreams of supper."
    yield Example("provenance", "Which passages are copied?", "NGrams.provenance", corpus.provenance(text))
    yield Example("next-units", "What follows in the corpus?", "NGrams.next_units", corpus.next_units("The cargo is"))
    yield Example("coverage", "How soon do n-grams become new?", "NGrams.coverage", corpus.coverage())
    law = llm.scaling_law(*runs(), compute=1e23)
    yield Example("scaling-law", "How does loss fall with size?", "llm.scaling_law", law)
