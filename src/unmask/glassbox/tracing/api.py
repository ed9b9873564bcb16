"""Work out a model's answer step by step, and verify the steps against the model."""

from typing import Any

from unmask.core.answer import Answer
from unmask.core.arguments import whole_number
from unmask.core.errors import InputError, ModelError
from unmask.core.model import Label, Model
from unmask.core.predictor import Predictor
from unmask.core.protocols import Generative
from unmask.glassbox.tracing import scikit
from unmask.glassbox.tracing.arithmetic import Untraceable
from unmask.glassbox.tracing.result import Trace
from unmask.glassbox.tracing.surrogate import fit_surrogate
from unmask.inputs.kinds import kind_of
from unmask.models.sklearn.estimator import Estimator
from unmask.models.wrap import wrap
from unmask.workflows.questions import random_streams

_DEEPEST = 12


def trace(
    model: Any,
    x: Any,
    background: Any = None,
    *,
    target: Label | None = None,
    surrogate: bool = False,
    depth: int = 3,
    seed: int = 0,
) -> Trace:
    """The steps from `x` to the answer of a decision tree, a linear model, a perceptron or a small network.

    Any other model of tables, or any with `surrogate=True`, is copied by a tree of `depth` levels. That needs
    `background` rows, of which some are held out to measure the copy. `target` picks one class or output.
    """
    depth = whole_number("depth", depth, 1, _DEEPEST)
    handle, rng = wrap(model), random_streams(seed)[0]
    kind = kind_of(handle, x, background)
    if isinstance(handle, Generative) or not kind.traceable:
        raise ModelError(f"{handle.name} is too large a model to trace. Use unmask.explain.")
    if surrogate and background is None:
        raise InputError("A surrogate tree is fitted to rows of real data. Pass them as the background.")
    with handle.session():
        # Parts that are chosen by name come without notes on how columns are grouped and removed.
        parts = kind.make_parts(handle, x, background, kind.feature_unit)
        batch = parts.original()
        answer = Predictor(handle).answer(batch, target)
        fields, notes = None, [*parts.notes, *answer.notes]
        try:
            fields = None if surrogate else _exact_steps(handle, batch, answer)
        except Untraceable as reason:
            why = f"{handle.name} cannot be traced: {reason}."
            if background is None:
                raise ModelError(f"{why} Pass background rows to get a surrogate tree, or use explain.") from None
            notes.append(why)
        fields = fields or fit_surrogate(handle, batch, background, answer, target is not None, depth, rng)
    classifies = answer.readout.kind != "raw"
    prediction = answer.prediction if classifies else float(answer.readout(answer.outputs)[0])
    known: dict[str, Any] = {"model": handle.name, "prediction": prediction, "classifies": classifies, "notes": notes}
    return Trace(**known | fields)


def _exact_steps(handle: Model, batch: Any, answer: Answer) -> dict[str, Any]:
    if isinstance(handle, Estimator):
        return scikit.trace_estimator(handle, batch, answer)
    if handle.is_network and hasattr(handle, "module") and handle.input_kind != "text":
        from unmask.glassbox.tracing.network import trace_network

        return trace_network(handle, batch, answer)
    raise Untraceable(scikit.OTHER_KIND)
