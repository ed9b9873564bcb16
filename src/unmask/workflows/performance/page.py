"""Performance as a page: the metrics, the curves, the confusion matrix and each class."""

from collections.abc import Iterator

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Block, Line, Page, Plot, Prose, Table
from unmask.report.words import class_name, count, label, percent
from unmask.workflows.evaluation.metrics import KINDS
from unmask.workflows.evaluation.section import concern_blocks
from unmask.workflows.performance.result import Performance

_MATRIX_UP_TO, _MOST_LISTED, _BINS = 8, 30, 10
_PER_CLASS = ("precision", "recall", "f1", "auc")
_NONE = np.zeros(0)


@page_of.register
def performance_page(result: Performance) -> Page:
    blocks: list[Block] = [*concern_blocks(result.concerns), _metrics(result), *_curves(result), *_residuals(result)]
    blocks += [*_confusion(result), *_classes(result)]
    if result.notes:
        blocks.append(Prose(result.notes, title="Notes"))
    subject = f"Performance of {label(result.model)} on {count(result.size, result.unit)}"
    subtitle = f"{result.headline} {result.cutoff.rule() if result.cutoff else ''}".strip()
    return Page("How well does the model do?", tuple(blocks), subject, subtitle)


def _metrics(result: Performance) -> Block:
    rows = []
    for name, found in result.metrics.items():
        form, trained = KINDS[name].form, result.train.get(name)
        row = (KINDS[name].title, found.text(form, False), found.range(form))
        rows.append((*row, trained.text(form, False) if trained else "–") if result.train else row)
    caption = {
        "regression": "The mean error is the prediction less the label.",
        "multiclass": "AUC, precision, recall and F1 are means over the classes.",
        "multi-label": "AUC, precision, recall and F1 are means over the labels. Accuracy needs every label right.",
    }.get(result.task) or f"Precision, recall and F1 are those of {class_name(result.labels[result.positive])}."
    header = ("Metric", "Value", "95% interval", "On the training data")
    return Table(tuple(rows), header[: len(rows[0])], drawn=True, caption=caption)


def _curves(result: Performance) -> Iterator[Block]:
    if result.roc is not None:
        lines = (Line("the model", result.roc[:, 1], result.roc[:, 0]), _diagonal("chance", 0, 1))
        yield Plot(_NONE, lines, "False positive rate", "True positive rate", title="ROC curve", half=True)
    if result.calibration is not None:
        stated, (rates, *band) = result.calibration[:, 0], np.transpose(result.observed_rates())
        of = {"multiclass": "the class given", "multi-label": "a label"}.get(result.task)
        yield Plot(
            _NONE,
            (
                Line("observed, with its interval", rates, stated, np.array(band), "marked"),
                _diagonal("calibrated", stated.min(), stated.max()),
            ),
            f"Probability of {of or class_name(result.labels[result.positive])}",
            "How often it came true",
            title="Calibration",
            half=True,
        )


def _diagonal(name: str, low: float, high: float) -> Line:
    return Line(name, np.array([low, high]), np.array([low, high]), style="reference")


def _residuals(result: Performance) -> Iterator[Block]:
    if result.residuals is None:
        return
    predicted, errors = result.residuals.T
    sample = f"A random {count(len(errors), result.unit)}. " if len(errors) < result.size else ""
    groups = np.array_split(result.residuals[np.argsort(predicted)], max(1, min(_BINS, len(errors) // _BINS)))
    trend = np.transpose([group.mean(axis=0) for group in groups])
    caption = f"{sample}The line is the mean error, which should stay near zero."
    yield Plot(
        predicted,
        (),
        "Prediction",
        "Prediction less label",
        errors,
        trend,
        title="Residuals",
        caption=caption,
        half=True,
    )
    right = _diagonal("exactly right", predicted.min(), predicted.max())
    yield Plot(
        predicted, (right,), "Prediction", "Label", predicted - errors, title="Labels", caption=sample, half=True
    )


def _confusion(result: Performance) -> Iterator[Block]:
    if (counts := result.confusion) is None:
        return
    names, totals = [class_name(label) for label in result.labels], np.maximum(counts.sum(axis=1), 1)

    def cell(true: int, given: int) -> str:
        return f"{counts[true, given]:,} ({percent(counts[true, given] / totals[true])})"

    caption = "Shares are of the true class."
    if len(names) <= _MATRIX_UP_TO:
        rows = tuple((name, *(cell(true, given) for given in range(len(names)))) for true, name in enumerate(names))
        header = ("True class", *(f"Answered {name}" if len(names) < 4 else name for name in names))
        yield Table(rows, header, drawn=True, title="Confusion matrix", caption=caption)
    elif len(pairs := np.argwhere(counts * (1 - np.eye(len(names))))):
        pairs = pairs[np.argsort(-counts[tuple(pairs.T)], kind="stable")[:_BINS]]
        rows = tuple((names[true], names[given], cell(true, given)) for true, given in pairs)
        yield Table(rows, ("True class", "Answered", "Errors"), title="The commonest confusions", caption=caption)


def _classes(result: Performance) -> Iterator[Block]:
    classes, caption = list(result.classes), ""
    if len(classes) > _MOST_LISTED:
        classes = sorted(classes, key=lambda found: f1.high if (f1 := found.metrics.get("f1")) else 1)[:_MOST_LISTED]
        caption = f"The {_MOST_LISTED} weakest of {len(result.classes):,}."
    if shown := [name for name in _PER_CLASS if any(name in found.metrics for found in classes)]:
        rows = tuple(
            (
                class_name(found.label),
                f"{found.size:,}",
                *(found.metrics[name].text(KINDS[name].form) if name in found.metrics else "–" for name in shown),
            )
            for found in classes
        )
        unit = "label" if result.task == "multi-label" else "class"
        header = (unit.capitalize(), "Size", *(KINDS[name].title for name in shown))
        yield Table(rows, header, title=f"Each {unit}", caption=caption)
