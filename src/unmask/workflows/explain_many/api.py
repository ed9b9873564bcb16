"""Explain a whole data set."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from unmask.core.attribution import Method
from unmask.core.errors import InputError
from unmask.core.index import RowIndex
from unmask.core.model import Label
from unmask.core.protocols import is_structured
from unmask.core.structure import StructureError
from unmask.core.threads import thread_count
from unmask.inputs.collection import DEFAULT_BACKGROUND_ROWS, InputCollection, unbatch
from unmask.inputs.table.parts import TableRows
from unmask.methods.registry import candidates
from unmask.methods.shapley import Shapley
from unmask.methods.shapley.structural import black_box_note
from unmask.models.wrap import with_shared_foil
from unmask.workflows.explain.result import Explanation
from unmask.workflows.explain_many.corpus import Corpus
from unmask.workflows.explain_many.job import Job
from unmask.workflows.explain_many.result import Explanations
from unmask.workflows.explain_many.sequential import each_in_turn, stack
from unmask.workflows.explain_many.trends import vary_arrays, vary_rows, with_trends
from unmask.workflows.explain_many.vectorized import all_at_once
from unmask.workflows.questions import handle_for, random_streams


def explain_many(
    model: Any,
    inputs: Any,
    background: Any = None,
    target: Label | None = None,
    method: str | Method = "auto",
    scale: str = "auto",
    parts: Any = None,
    budget: int | None = None,
    exclude: Iterable[str] = (),
    seed: int = 0,
    check: bool = True,
    interactions: bool = False,
    threads: int | None = None,
    foil: Any = None,
) -> Explanations | Corpus:
    """Explain every input, and check a sample of them. The arguments are as for `explain`, with these differences.

    Args:
        inputs: A table, a list of texts, images, graphs or nodes, or an array with an input along its first axis.
        background: Without one, a tree ensemble gets path-dependent values, and any other model of a table is
            compared with the inputs themselves.
        target: By default one class serves all inputs where there are two (the second, positive one), so that
            values can be compared. With more, each input's predicted class is explained.
        budget: The most model calls for each input.
        interactions: Also give each pair's interaction, for each input.
        threads: For tree ensembles. By default all cores, or the number in OMP_NUM_THREADS.
    """
    random_streams(seed)
    inputs = unbatch(inputs)
    handle, threads = handle_for(with_shared_foil(model, foil, target), inputs), thread_count(threads)
    with handle.session():
        collection = InputCollection(handle, inputs, background, parts)
        options = candidates(method, exclude, handle)
        job = Job(
            handle, _with_interactions(options) if interactions else options, target, scale, budget, int(seed), check
        )
        if (index := RowIndex.of(inputs)) is not None and (collection.rows is None or inputs.ndim == 2):
            job.index = index  # a Series that is one row of a table is indexed by its columns
        if (rows := collection.rows) is not None:
            table = _explain_rows(job, rows, background is not None, threads)
            return with_trends(job, table, rows[0], partial(vary_rows, rows))
        collection.prepare_all()
        many = each_in_turn(job, collection.parts, len(collection), partial(_combine, job))
        if isinstance(many, Corpus):
            return many
        return with_trends(job, many, collection.parts(0), partial(vary_arrays, handle, collection))


def _with_interactions(options: list[tuple[str, Method]]) -> list[tuple[str, Method]]:
    if not isinstance(shapley := dict(options).get("shapley"), Shapley):
        raise InputError(f"Interactions come with Shapley values, not with {options[0][0]}.")
    return [("shapley", Shapley(interactions=True, black_box=shapley.black_box))]


def _combine(job: Job, done: list[Explanation]) -> Explanations | Corpus:
    arrays = done[0].text is None and done[0].picture is None and done[0].graph is None
    if arrays and len({e.parts for e in done}) == 1:
        return stack(job, done)
    return Corpus(tuple(done), job.overall([e.check for e in done if e.check]), job.index_of_first(len(done)))


def _explain_rows(job: Job, rows: TableRows, has_background: bool, threads: int) -> Explanations:
    """All rows at once from the model's trees or linear terms where that works, and otherwise one by one."""
    notes: tuple[str, ...] = ()
    compared = rows
    if not has_background and len(rows) > 1:
        compared = rows.against_themselves(job.sample(len(rows), DEFAULT_BACKGROUND_ROWS))
        which = (
            f"a random {DEFAULT_BACKGROUND_ROWS:,} of the inputs"
            if len(rows) > DEFAULT_BACKGROUND_ROWS
            else "the inputs"
        )
        notes = (f"No background was given, so {which} served as one.",)
    method = job.options[0][1]
    if isinstance(method, Shapley) and not method.black_box and is_structured(job.model):
        if compared is not rows:
            with suppress(StructureError):  # only trees remember their training rows
                return all_at_once(job, rows, compared, method, threads, ())
        try:
            return all_at_once(job, compared, compared, method, threads, notes)
        except StructureError as reason:
            notes += (black_box_note(reason),)
            job.options[0] = ("shapley", Shapley(method.interactions, black_box=True))
    return each_in_turn(job, compared.__getitem__, len(rows), lambda done: stack(job, done, rows.describe(), notes))
