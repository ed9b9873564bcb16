"""Many inputs, one after another, with any method."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from unmask.core import progress
from unmask.core.decisions import NO_LABEL
from unmask.core.errors import UnmaskError
from unmask.core.index import row_name
from unmask.core.parts import Parts
from unmask.methods.shapley.enumeration import enumeration_calls
from unmask.workflows.explain.result import Explanation
from unmask.workflows.explain_many.interactions import strongest_pairs
from unmask.workflows.explain_many.job import Job
from unmask.workflows.explain_many.result import Explanations

_MOST_NOTES = 6
Combined = TypeVar("Combined")


def each_in_turn(
    job: Job, parts_of: Callable[[int], Parts], count: int, combine: Callable[[list[Explanation]], Combined]
) -> Combined:
    """Explain each input and combine the results. An error or an interrupt carries the finished ones as `partial`."""
    checked = job.to_check(count)
    done: list[Explanation] = []
    row = 0
    try:
        if getattr(job.options[0][1], "interactions", False):
            budget = job.ask(parts_of(0)).budget
            for row in range(count):  # so that no input is refused once others have been waited for
                budget.need(int(enumeration_calls(parts_of(row))))
        for row in range(count):
            progress.report("Explaining inputs", row, count)
            with progress.listening(None):
                done.append(job.explain(job.ask(parts_of(row)), row, row in checked))
    except UnmaskError as cause:
        kept = f" The {len(done):,} inputs before it are explained in this error's `partial`." if done else ""
        labelled = "" if job.index is None else f", labelled {row_name(job.index, row)}"
        error = type(cause)(f"Input {row} (counting from 0){labelled}: {cause}{kept}")
        error.partial = combine(done) if done else None
        raise error from cause
    except KeyboardInterrupt as interrupt:
        attach_partial(interrupt, combine(done) if done else None)
        raise
    return combine(done)


def attach_partial(interrupt: KeyboardInterrupt, finished: Any) -> None:
    """Keep the result for the finished inputs on the interrupt, and say so in its traceback."""
    interrupt.partial = finished  # type: ignore[attr-defined]
    if finished is not None:
        interrupt.add_note(f"The first {len(finished):,} inputs are explained in this exception's `partial`.")


def stack(
    job: Job, done: list[Explanation], fields: dict[str, Any] | None = None, notes: tuple[str, ...] = ()
) -> Explanations:
    """Explanations with the same parts, as one. `fields` describes the inputs."""
    first = done[0]
    labels = job.labels or ()
    fields = dict(fields or {})
    if "data" in fields:
        fields["data"] = fields["data"][: len(done)]
    exact = all(e.exact for e in done)

    def stacked(name: str) -> Any:
        items = [getattr(e, name) for e in done]
        return None if any(item is None for item in items) else np.array(items)

    if "data" not in fields and first.data is not None:
        fields["data"] = np.array([e.data for e in done], dtype=float)
    if first.multi_label or all(e.prediction is not None for e in done):
        fields["predictions"] = np.array(
            [NO_LABEL if e.prediction is None else labels.index(e.prediction) for e in done]
        )
    if all(e.probabilities for e in done):
        by_label: list[dict[Any, float]] = [dict(e.probabilities) for e in done]
        fields["probabilities"] = np.array(
            [[p[e.target], p.get(e.prediction, p[e.target])] for e, p in zip(done, by_label, strict=True)]
        )
    if (interactions := stacked("interactions")) is not None:
        fields |= strongest_pairs(interactions)
    checks = {row: e.check for row, e in enumerate(done) if e.check}
    common = Counter(note for e in done for note in e.notes).most_common(_MOST_NOTES)
    notes += tuple(note if times == len(done) else f"For {times:,} of the inputs: {note}" for note, times in common)
    return Explanations(
        parts=first.parts,
        values=stacked("values"),
        errors=None if exact else stacked("errors"),
        base=stacked("base"),
        output=stacked("output"),
        raw_output=stacked("raw_output"),
        labels=labels,
        targets=np.array([labels.index(e.target) for e in done]) if labels else None,
        scale=first.scale,
        method=", ".join(dict.fromkeys(e.method for e in done)),
        exact=exact,
        calls=sum(e.calls for e in done),
        seed=job.seed,
        index=job.index_of_first(len(done)),
        additive=all(e.additive for e in done),
        unit=first.unit,
        removal=first.removal,
        model=first.model,
        multi_label=first.multi_label,
        cutoff=first.cutoff,
        foil=first.foil,
        quantity=first.quantity,
        settings={
            key: value for key, value in first.settings.items() if all(e.settings.get(key) == value for e in done)
        },
        notes=notes,
        shape=first.shape,
        axes=first.axes,
        inputs=first.inputs,
        interactions=interactions,
        checked=tuple(checks),
        checks=tuple(checks.values()),
        check=job.overall(list(checks.values())),
        **fields,
    )
