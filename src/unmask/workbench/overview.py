"""The sets of cases that a review speaks of."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from unmask.workbench.subject import Subject
from unmask.workflows.evaluation.groups import grouped, read_groups

if TYPE_CHECKING:
    from unmask.workflows.review.result import Review

_CONFUSIONS, _GROUPS = 6, 12


def links_of(review: "Review", subject: Subject) -> Iterator[tuple[str, str, np.ndarray]]:
    """A heading, a description and the rows, for each set."""
    evaluation = subject.evaluation
    assert evaluation
    for found in review.slices.slices if review.slices else ():
        yield "Weak slices", found.description, found.rows
    if review.performance and (counts := review.performance.confusion) is not None:
        subject.browser.ask(np.arange(evaluation.size))
        errors = counts * (1 - np.eye(len(counts), dtype=int))
        for true, given in np.argwhere(errors)[np.argsort(-errors[errors > 0], kind="stable")[:_CONFUSIONS]]:
            rows = np.flatnonzero((evaluation.truth[: evaluation.size] == true) & (evaluation.answers.choices == given))
            yield "Errors", f"{evaluation.describe(true)} answered as {evaluation.describe(given)}", rows
    if review.challenger and len(review.challenger.rows):
        yield "Challenger", "The two models disagree", review.challenger.rows
    for column, values in read_groups(subject.sensitive, subject.inputs, evaluation.size).items():
        names = grouped(values)
        for group in [g for g in (review.fairness.groups if review.fairness else ()) if g.column == column][:_GROUPS]:
            yield f"Groups by {column}", group.name, np.flatnonzero(names == group.name)
