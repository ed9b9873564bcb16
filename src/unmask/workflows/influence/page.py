"""Influence as a page: the check, the examples behind each answer, and the labels to look at again."""

from collections.abc import Iterator, Sequence

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Mark, Page, Picture, Prose, Table, Verdict
from unmask.report.words import count, label, name, number, percent, series
from unmask.workflows.influence.result import VERDICTS, Influence, Shown, ends

_METHODS = {
    "exact": "a Newton step on the model's own objective",
    "cg": "conjugate gradients",
    "ekfac": "EK-FAC",
    "tracin": "TracIn",
}
_MEASURES = {"exact": "Change in loss without it", "tracin": "TracIn score"}
_UNCHECKED = (
    "For a network the scores rank the examples, and their size can be far from the real change in the loss. "
    "To test them, pass a way to retrain it."
)
_GAP, _ACROSS = 10, 5


@page_of.register
def influence_page(result: Influence) -> Page:
    known = {own.row: own for own in result.examples}
    blocks = list(_trust(result))
    if result.tests:
        blocks += _answer(result, result.tests[0], known)
    if rest := result.tests[1:]:
        folds = tuple(
            Fold(f"Test example {own.row}", _outcome(own), tuple(_answer(result, own, known))) for own in rest
        )
        more = f"These are the first {len(result.tests)} of {len(result.scores):,}." * (
            len(result.tests) < len(result.scores)
        )
        blocks.append(Folds(folds, title="The other test examples", caption=more))
    if result.self_influence is not None:
        blocks += _suspects(result, known)
    if result.check and result.check.trials:
        rows = tuple(
            (str(own.test), f"{len(own.dropped):,} that {own.side} most", *map(_signed, (own.predicted, own.real)))
            for own in result.check.trials
        )
        caption = f"Without a random group, the changes were {', '.join(map(_signed, result.check.random))}."
        header = ("Test example", "Left out", "Predicted change", "Real change")
        blocks.append(Table(rows, header, title="Retraining", caption=caption, audience="expert"))
    if result.notes:
        blocks.append(Prose(result.notes, title="Notes"))
    settings = {"method": _METHODS[result.method], "loss": result.loss, **result.settings, "seed": result.seed}
    listed = tuple((key.capitalize(), str(own)) for key, own in settings.items())
    blocks.append(Table(listed, title="Settings", audience="expert"))
    title = "Which training examples caused the answer?" if result.tests else "Which training labels look wrong?"
    return Page(title, tuple(blocks), f"{label(result.model)}, {count(result.scores.shape[1], 'training example')}")


def _signed(value: float) -> str:
    return number(value, signed=True)


def _trust(result: Influence) -> Iterator[Block]:
    if result.doubt:
        yield Verdict("caution", "These scores may be off", result.doubt)
    if result.check:
        level, headline = VERDICTS[result.check.verdict]
        yield Verdict(level, headline, result.check.reason)
    elif result.tests:
        how = _UNCHECKED * (result.method != "exact")
        yield Verdict("unknown", "Not checked by retraining", how or "The check was turned off.")


def _outcome(example: Shown) -> str:
    if not example.answer:
        return f"The continuation is {name(example.label)}." * bool(example.label)
    if example.answer == example.label:
        return f"The model answers {name(example.answer)}."
    return f"The model answers {name(example.answer)}, but the label is {name(example.label)}."


def _named(example: Shown) -> str:
    about = [f"“{label(example.text, 60)}”"] * bool(example.text) + [f"labelled {example.label}"] * bool(example.label)
    return name(example.row) + f" ({', '.join(about)})" * bool(about)


def _answer(result: Influence, test: Shown, known: dict[int, Shown]) -> Iterator[Block]:
    scores, loss = result.scores[test.row], result.test_losses[test.row]
    sides = [[known[row] for row in side] for side in ends(scores, result.top)]
    goal = f"the answer {name(test.label)}" if test.label else "this text"
    said = [f"Test example {test.row}{f': “{test.text}”.' if test.text else '.'}", _outcome(test)]
    if not any(sides):
        said.append("No single training example moves its loss.")
    for examples, verb in zip(sides, ("helped", "hurt"), strict=True):
        said += [f"Training example {_named(own)} {verb} most." for own in examples[:1]]
    yield Prose(tuple(filter(None, said)))
    measure = _MEASURES.get(result.method, "Influence score")
    if test.picture is not None:
        rows: list[list[Shown | None]] = [[test, *sides[0][:_ACROSS]], [None, *sides[1][:_ACROSS]]]
        caption = (
            "Top left: the test example. Beside it, the training examples that helped most; below, those that hurt."
        )
        yield _gallery(rows, ["test"], [1, -1], caption)
    for examples, title in zip(sides, (f"Helped most towards {goal}", f"Pulled most away from {goal}"), strict=True):
        if examples:
            effects = [_signed(scores[own.row]) for own in examples]
            yield from _listing(examples, measure, effects, title, test)
    bars = tuple(_bar(own, scores[own.row], _signed(scores[own.row])) for own in (*sides[0], *sides[1][::-1]))
    if bars:
        axis = f"change in the {result.loss} without the example" if result.method == "exact" else measure
        caption = f"The loss of test example {test.row} is {number(loss)}. Examples count from 0."
        yield Bars(
            bars,
            ("hurt", "helped"),
            axis,
            title=f"Effects on test example {test.row}",
            caption=caption,
            audience="expert",
        )


def _suspects(result: Influence, known: dict[int, Shown]) -> Iterator[Block]:
    examples, sizes = [known[row] for row in result.suspects[: 2 * result.top]], result.suspicion
    chances = result.method == "exact" and result.loss == "log loss"
    # In a network the first-order estimate ranks examples, but can be far above any real loss.
    scale = {"exact": "Loss if left out", "tracin": "Self-influence"}.get(result.method, "Loss plus self-influence")
    measure = "Chance of the label" if chances else scale
    values = [percent(np.exp(-sizes[own.row])) if chances else number(sizes[own.row]) for own in examples]
    yield Prose(
        (
            f"The rest of the training data gives the least support to example{'s' * (len(examples) > 1)} "
            f"{series([name(own.row) for own in examples])}: without one, the model would fit it badly. "
            "Look at them first. A rare or hard example with a right label can rank here too.",
        ),
        title="Likely wrong labels",
    )
    if examples[0].picture is not None:
        rows = [examples[start : start + _ACROSS] for start in range(0, min(len(examples), 20), _ACROSS)]
        yield _gallery(rows, [], [-1] * len(rows), "Suspects, each with its position and its label.")
    yield from _listing(examples, measure, values, "")
    bars = tuple(_bar(own, sizes[own.row], number(sizes[own.row])) for own in examples)
    yield Bars(bars, axis=scale.lower(), title="The strongest suspects", audience="expert")


def _listing(
    examples: list[Shown], measure: str, values: list[str], title: str, test: Shown | None = None
) -> Iterator[Table]:
    """Rows stand side by side, next to the test row. Texts and pictures get a line each."""
    if not examples[0].cells:
        columns = {
            "No.": [str(own.row) for own in examples],
            "Input": [own.text for own in examples],
            "Label": [own.label for own in examples],
            "Model's answer": [own.answer * (test is None) for own in examples],
            measure: values,
        }
        filled = {heading: own for heading, own in columns.items() if any(own)}
        yield Table(tuple(zip(*filled.values(), strict=True)), tuple(filled), title=title)
        return
    names = (measure, "Label", "Model's answer", *(column for column, _ in examples[0].cells))
    corner = "Example"
    if test and len(test.cells) == len(examples[0].cells):
        tested = (test.label, test.answer, *(cell for _, cell in test.cells))
        names = (measure, *(f"{column}: {cell}" for column, cell in zip(names[1:], tested, strict=True)))
        corner = "The test example"
    across = _ACROSS if max(map(len, [*values, *(cell for own in examples for _, cell in own.cells)])) < 9 else 3
    for start in range(0, len(examples), across):
        some = list(zip(examples, values, strict=True))[start : start + across]
        cells = [(value, own.label, own.answer, *(cell for _, cell in own.cells)) for own, value in some]
        header = (corner, *(f"No. {own.row}" for own, _ in some))
        yield Table(tuple(zip(names, *cells, strict=False)), header, title=title * (not start))


def _bar(example: Shown, value: float, text: str) -> Bar:
    words = f"{example.row}: {label(example.text, 44)}" if example.text else f"Example {example.row}"
    return Bar(words, float(value), text, label(example.label, 20) if example.label else "")


def _gallery(rows: Sequence[Sequence[Shown | None]], names: list[str], signs: list[int], caption: str) -> Picture:
    """Pictures in a grid, each pinned with its position and label. `names` replaces the first positions."""
    side = max(max(own.picture.shape[:2]) for row in rows for own in row if own and own.picture is not None)
    step, down = side + _GAP, side + 3 * _GAP
    pixels = np.full((len(rows) * down, max(map(len, rows)) * step, 3), 255, np.uint8)
    marks, waiting = [], iter(names)
    for level, (row, sign) in enumerate(zip(rows, signs, strict=True)):
        for place, own in enumerate(row):
            if own and own.picture is not None:
                height, width = own.picture.shape[:2]
                top, left = level * down + (side - height) // 2 + 2, place * step + (step - width) // 2
                area = np.zeros(pixels.shape[:2], bool)
                pixels[top : top + height, left : left + width] = own.picture
                area[top : top + height, left : left + width] = True
                text = f"{next(waiting, own.row)}: {label(own.label, 9)}"
                marks.append(Mark(text, sign, area, (place + 0.5) * step, level * down + side + 1.3 * _GAP))
    return Picture(pixels, caption, marks=tuple(marks), caption=caption)
