"""The sets of cases that a review speaks of."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unmask.report.words import flat, quote
from unmask.workbench.subject import Subject
from unmask.workflows.evaluation.groups import grouped, read_groups

if TYPE_CHECKING:
    from unmask.workflows.review.result import Review

_CONFUSIONS, _GROUPS, _CLASSES = 6, 12, 8


class Link(NamedTuple):
    #: Its heading in the list beside the review, or "" to leave it out of that list.
    group: str
    text: str
    rows: np.ndarray
    #: Where the review draws it: words in the titles of those charts, the bar or row, and the cell (0 is the name).
    place: tuple[str, int, int] | None = None


def links_of(review: "Review", subject: Subject) -> Iterator[Link]:
    evaluation = subject.evaluation
    assert evaluation
    for at, found in enumerate(review.slices.slices if review.slices else ()):
        yield Link("Weak slices", found.description, found.rows, (" in each slice", at, 0))
    if review.performance and (counts := review.performance.confusion) is not None:
        subject.browser.ask(np.arange(evaluation.size))
        errors = counts * (1 - np.eye(len(counts), dtype=int))
        pairs = np.argwhere(counts)[np.argsort(-errors[counts > 0], kind="stable")]
        for at, (true, given) in enumerate(pairs[: None if len(counts) <= _CLASSES else _CONFUSIONS].tolist()):
            yield Link(
                "Errors" if at < _CONFUSIONS and true != given else "",
                f"{evaluation.describe(true)} answered as {evaluation.describe(given)}",
                np.flatnonzero((evaluation.truth[: evaluation.size] == true) & (evaluation.answers.choices == given)),
                ("Confusion matrix", true, given + 1),
            )
    if review.challenger and len(review.challenger.rows):
        yield Link("Challenger", "The two models disagree", review.challenger.rows)
    for column, values in read_groups(subject.sensitive, subject.inputs, evaluation.size).items():
        names, charts = grouped(values), flat(f" by {quote(column)}")
        for at, group in enumerate(
            g for g in (review.fairness.groups if review.fairness else ()) if g.column == column
        ):
            rows = np.flatnonzero(names == group.name)
            yield Link("Groups" if at < _GROUPS else "", f"{column}: {group.name}", rows, (charts, at, 0))
