"""`influence`: which training examples caused an answer, and which training labels look wrong."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.arguments import whole_number
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.index import RowIndex, row_name
from unmask.core.model import Model
from unmask.core.protocols import has_layers
from unmask.inputs.labels import are_unnamed, better_order, refuse_reordered_index
from unmask.models.photo_arrays import for_photo_arrays
from unmask.models.wrap import wrap
from unmask.report.words import label, number
from unmask.workflows.influence import retraining
from unmask.workflows.influence.estimate import Estimate, Request
from unmask.workflows.influence.examples import Examples
from unmask.workflows.influence.linear.estimator import estimate_linear, linear_step
from unmask.workflows.influence.previews import preview
from unmask.workflows.influence.result import SHOWN_TESTS, Influence, Preview, suspicion, top_examples
from unmask.workflows.questions import random_streams

METHODS = ("auto", "exact", "cg", "ekfac", "tracin")


def influence(
    model: Any,
    train: Any,
    test: Any = None,
    method: str = "auto",
    *,
    self_influence: bool | None = None,
    retrain: Callable[[np.ndarray], Any] | None = None,
    check: bool = True,
    checkpoints: Any = None,
    factors: Any = None,
    sample_weight: Any = None,
    damping: float | None = None,
    layers: Any = None,
    batch_size: int | None = None,
    top: int = 5,
    seed: int = 0,
) -> Influence:
    """Score each training example by how far each test example's loss would rise had it been left out.

    `train` and `test` are (inputs, labels), a Dataset or a DataLoader. Test inputs without labels are traced for
    the model's own answer. Without `test`, or with `self_influence`, the likely wrong training labels are listed.
    `retrain` takes the positions of the training examples to keep and returns a new model, for the check; scikit-learn
    needs none. `factors` names a file that keeps the fitted curvature, and `checkpoints` asks for TracIn.
    """
    rng = random_streams(seed)[1]
    self_influence = test is None or bool(self_influence)
    request = Request(method, self_influence, checkpoints, factors, sample_weight, damping, layers, batch_size, seed)
    _check_arguments(request, top, retrain, test)
    handle = wrap(model)
    if isinstance(train, tuple | list) and len(train) == 2:
        refuse_reordered_index(sample_weight, train[0], "sample weights")
    with handle.session():
        examples = Examples(train, "training", handle, seed)
        handle = for_photo_arrays(handle, examples.first(1).inputs, many=True)
        queries = None if test is None else Examples(test, "test", handle, seed)
        estimate = estimate_influence(handle, examples, queries, request)
        misordered = _class_order_warning(estimate)
        shown_rows = _shown_rows(estimate, top)
        training = _show(handle, examples, shown_rows, estimate.train_answers, estimate.classes)
        test_rows = range(min(len(estimate.scores), SHOWN_TESTS))
        tests = _show(handle, queries, test_rows, estimate.test_answers, estimate.classes) if queries else ()
    refit = (lambda rows: estimate.losses_of(retrain(rows))) if retrain else estimate.refit
    index = _index_of(train, estimate.scores.shape[1])
    return Influence(
        scores=estimate.scores,
        test_losses=estimate.test_losses,
        train_losses=estimate.train_losses if self_influence else None,
        self_influence=estimate.self_influence,
        tests=_with_keys(tests, _index_of(test, len(estimate.scores))),
        examples=_with_keys(training, index),
        index=index,
        check=retraining.check(estimate, refit, top, rng) if check and refit and queries else None,
        method=estimate.method,  # type: ignore[arg-type]
        exact=estimate.exact,
        loss=estimate.loss,
        model=handle.name,
        top=top,
        seed=seed,
        doubt=f"{misordered} {estimate.doubt}".strip(),
        settings=estimate.settings,
        notes=tuple(estimate.notes),
    )


def _index_of(examples: Any, size: int) -> RowIndex | None:
    index = RowIndex.of(examples[0] if isinstance(examples, tuple | list) and len(examples) == 2 else examples)
    return index if index is not None and len(index) == size else None  # a Series may be one row


def _with_keys(previews: tuple[Preview, ...], index: RowIndex | None) -> tuple[Preview, ...]:
    return previews if index is None else tuple(replace(p, key=row_name(index, p.row)) for p in previews)


def _class_order_warning(estimate: Estimate) -> str:
    """A warning if the data seems to number the classes in another order than the model. For named ones, an error."""
    if not estimate.classes or estimate.train_answers is None or better_order(*estimate.train_answers) is None:
        return ""
    warning = (
        "The model's answers fit the training labels better with the classes in another order. Its own order is "
        f"{listing(estimate.classes)}, counting from 0. Check that the labels mean the same, or give them as names."
    )
    if not are_unnamed(estimate.classes):
        raise InputError(warning)
    return warning


def _check_arguments(request: Request, top: Any, retrain: Any, test: Any) -> None:
    if request.method not in METHODS:
        raise InputError(f"There is no method {request.method!r}. Choose from {listing(METHODS)}.")
    whole_number("top", top)
    if request.batch_size is not None:
        whole_number("batch_size", request.batch_size)
    if request.damping is not None and not (isinstance(request.damping, int | float) and 0 < request.damping < np.inf):
        raise InputError(f"damping is a number above 0, not {request.damping!r}.")
    if retrain is not None and not (callable(retrain) and test is not None):
        raise InputError("retrain is a function from the training positions to keep to a new model, and needs test=.")
    if request.checkpoints is None and request.method == "tracin":
        raise InputError("TracIn needs checkpoints: the weights at a few points of training.")
    if request.checkpoints is not None and (
        request.method not in ("auto", "tracin") or request.factors or request.damping
    ):
        raise InputError("Checkpoints are for TracIn, which has no factors, damping or other method. Drop one.")


def estimate_influence(model: Model, train: Examples, test: Examples | None, request: Request) -> Estimate:
    """Choose the estimator for the model, and run it. Call this inside the model's session."""
    network = None
    if has_layers(model):
        from unmask.models.huggingface.language_models import is_causal_lm
        from unmask.workflows.influence.network.forward import network_of

        network = network_of(model)
    if network is None and linear_step(model) is None:
        raise ModelError(
            f"Influence needs the gradients of a training loss, which {model.name} does not offer. It works on torch "
            "modules, and on scikit-learn's LogisticRegression, LinearRegression, Ridge, Lasso, ElasticNet and "
            "LinearSVC. Fit one of these on the same data to find wrong labels and influential examples, or use "
            "unmask.explain to see which parts of an input this model relies on."
        )
    if not (network and is_causal_lm(network)) and train.first(1).labels is None:
        raise InputError("The training data has no labels. Pass train=(inputs, labels), or a Dataset of such pairs.")
    if network is None:
        if request.method not in ("auto", "exact") or request.checkpoints or request.layers or request.damping:
            raise InputError(
                f"{model.name} is solved exactly. Other methods, checkpoints, layers and damping are for torch."
            )
        return estimate_linear(model, train, test, request)
    if request.method == "exact":
        raise InputError('Only linear scikit-learn models are solved exactly. For a network, "cg" comes closest.')
    from unmask.workflows.influence.network.estimator import estimate_network

    return estimate_network(model, network, train, test, request)


def _shown_rows(estimate: Estimate, top: int) -> list[int]:
    """The training examples on the page: the most helpful, the most harmful and the most suspect."""
    rows = {int(row) for scores in estimate.scores[:SHOWN_TESTS] for side in top_examples(scores, top) for row in side}
    if estimate.self_influence is not None:
        suspect = suspicion(estimate.self_influence, estimate.train_losses, estimate.method)
        rows.update(np.argsort(-suspect, kind="stable")[: 2 * top].tolist())
    return sorted(rows)


def _show(
    model: Model, examples: Examples, rows: Iterable[int], answers: Any, classes: tuple[Any, ...]
) -> tuple[Preview, ...]:
    def in_words(value: Any) -> str:
        return label(classes[int(value)], 40) if classes else label(", ".join(map(number, np.ravel(value)[:8])))

    shown = []
    for row, (inputs, labels) in examples.singles(rows).items():
        given = answer = ""
        if answers is not None:
            given, answer = in_words(answers[0][row]), in_words(answers[1][row])
        elif labels is not None and not np.ndim(labels[0]):
            given = label(labels[0], 100)
        shown.append(Preview(row, given, answer, *preview(model, inputs)))
    return tuple(shown)
