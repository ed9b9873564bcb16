"""Does a model hide a column from LIME and SHAP by answering their samples differently? (Slack et al. 2020)"""

from typing import Any

import numpy as np

from unmask.core.errors import InputError, ModelError
from unmask.core.model import Label
from unmask.core.protocols import Generative
from unmask.inputs.array.conversion import as_array
from unmask.inputs.table.grouping import group_columns
from unmask.inputs.table.matching import match_table
from unmask.inputs.table.own_call import compare_with_own_call
from unmask.models.wrap import wrap
from unmask.workflows.fooling.result import Effect, Fooling
from unmask.workflows.fooling.samples import NumericTable, artificial_samples
from unmask.workflows.fooling.swap_test import RowScorer, SwapTest
from unmask.workflows.questions import random_streams

MIN_ROWS, MAX_COLUMNS = 100, 2000
_MOST_ROWS = 5000


def fooling(
    model: Any, inputs: Any, background: Any = None, target: Label | None = None, parts: Any = None, seed: int = 0
) -> Fooling:
    """Test whether a table model leans on a column for real rows, and drops it for an explainer's samples.

    Args:
        model: Any model of a table's rows, or a function from a batch of them to scores.
        inputs: Real rows, 100 or more, that the model answers in earnest. No labels are needed.
        background: The background that your SHAP explainer uses; by default the inputs.
        target: The class or output to watch; by default the one that varies most.
        parts: Groups of columns that are tested as one.
        seed: The same seed gives the same result.
    """
    rng, handle = random_streams(seed)[0], wrap(model)
    if handle.input_kind in ("text", "image") or isinstance(handle, Generative):
        raise ModelError(
            f"{handle.name} does not read a table, and this test is of rows. For an image network, use "
            "unmask.manipulate; unmask.check tests any explanation."
        )
    inputs, background = (
        as_array(data, "A table") if hasattr(data, "detach") else data for data in (inputs, background)
    )
    with handle.session():
        table, references, notes = match_table(handle, inputs, background)
        if len(table) - references < MIN_ROWS:
            raise InputError(f"The test needs {MIN_ROWS} real rows or more, not {len(table) - references}. Pass more.")
        if not 2 <= table.shape[1] <= MAX_COLUMNS:
            raise InputError(f"The test takes 2 to {MAX_COLUMNS:,} columns, and the table has {table.shape[1]:,}.")
        if compare_with_own_call(handle, inputs, background, table.iloc[references:], bool(notes)).index is not None:
            raise ModelError(
                f"{handle.name} reads the rows' index, which the samples of LIME and SHAP lack. Make the index a "
                "column, and pass a function that sets it before it calls the model."
            )
        background_rows = rng.permutation(references)[:_MOST_ROWS]
        input_rows = references + rng.permutation(len(table) - references)[:_MOST_ROWS]
        table = table.take(np.r_[background_rows, input_rows])
        members, group_notes = group_columns(table, parts, len(background_rows))
        encoded = NumericTable(handle, table)
        pool, rows = np.split(encoded.values, [len(background_rows)])
        column_parts = np.zeros(table.shape[1], dtype=int)
        for part, columns in enumerate(members.values()):
            column_parts[columns] = part
        scorer = RowScorer(handle, encoded, rows, target)
        test = SwapTest(scorer, rows, encoded.numeric, column_parts, rng)
        labels = tuple(members)
        effects, responses = [], {}
        for kind, samples in artificial_samples(
            test.rows, pool if references else rows, encoded.numeric, column_parts, rng
        ):
            scorer.predictor.expect(0, f"Asking about the samples of {kind}")
            try:
                response = test.sensitivities(samples)
                responses[kind], shares = response, test.remaining_effects(samples, response)
            except ModelError as error:
                notes += (f"The samples of {kind} were left out: {error}",)
                continue
            effects += [Effect(labels[part], kind, *share, lookup) for part, (share, lookup) in shares.items()]
    return Fooling(
        parts=labels,
        reliance=test.reliance,
        responses=responses,
        effects=tuple(effects),
        fit=test.fit,
        target=scorer.answer.target,
        rows=len(rows),
        calls=scorer.predictor.calls,
        seed=int(seed),
        model=handle.name,
        notes=notes + group_notes + scorer.answer.notes,
    )
