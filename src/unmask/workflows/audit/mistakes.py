"""The errors that the model was surest of, or a regressor's largest."""

import numpy as np

from unmask.workflows.audit.case import Case
from unmask.workflows.audit.result import Example

_MOST, _MOST_PICTURES = 10, 4


def worst_errors(case: Case, examples: bool) -> tuple[Example, ...]:
    """Worst first. Without `examples`, each has its position and outcome, and nothing of the input."""
    truth, (scores, choices, ranking) = case.truth[case.scored], case.answers
    if case.multi_label:
        sizes = (np.abs(scores - truth) * (choices != truth)).max(axis=1)
    else:
        sizes = np.abs(choices - truth) if case.regression else ranking[np.arange(len(truth)), choices]
    wrong = np.flatnonzero((choices != truth).reshape(len(truth), -1).any(axis=1))
    errors = []
    for i in wrong[np.argsort(-sizes[wrong], kind="stable")][: _MOST_PICTURES if case.unit == "image" else _MOST]:
        row = int(case.scored[i])
        outcome = f"Labelled {case.describe(truth[i])}; answered {case.describe_answer(case.answers, i)}"
        errors.append(case.example(row, outcome) if examples else Example(row, "inputs", "", "", outcome))
    return tuple(errors)
