"""Influence as a page: the check, the examples behind each answer, and the labels to look at again."""

from collections.abc import Iterator, Sequence

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Mark, Page, Picture, Prose, Table, Verdict
from unmask.report.words import count, label, name, number, percent, series
from unmask.workflows.influence.result import VERDICTS, Influence, Preview, top_examples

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
    known = {example.row: example for example in result.examples}
    blocks = list(_trust(result))
    if result.tests:
        blocks += _answer(result, result.tests[0], known)
    if rest := result.tests[1:]:
        folds = tuple(
            Fold(f"Test example {test.name}", _outcome(test), tuple(_answer(result, test, known))) for test in rest
        )
        shown, total = len(result.tests), len(result.scores)
        more = f"These are the first {shown} of {total:,}." if shown < total else ""
        blocks.append(Folds(folds, title="The other test examples", caption=more))
    if result.self_influence is not None:
        blocks += _suspects(result, known)
    if result.check and result.check.trials:
        names = {test.row: test.name for test in result.tests}
        rows = tuple(
            (
                names.get(t.test, str(t.test)),
                f"{len(t.dropped):,} that {t.side} most",
                _signed(t.predicted),
                _signed(t.real),
            )
            for t in result.check.trials
        )
        caption = f"Without a random group, the changes were {', '.join(map(_signed, result.check.random))}."
        header = ("Test example", "Left out", "Predicted change", "Real change")
        blocks.append(Table(rows, header, title="Retraining", caption=caption, audience="expert"))
    if result.notes:
        blocks.append(Prose(result.notes, title="Notes"))
    settings = {"method": _METHODS[result.method], "loss": result.loss, **result.settings, "seed": result.seed}
    listed = tuple((key.capitalize(), str(value)) for key, value in settings.items())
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
        reason = "The check was turned off." if result.method == "exact" else _UNCHECKED
        yield Verdict("unknown", "Not checked by retraining", reason)


def _outcome(example: Preview) -> str:
    if not example.answer:
        return f"The continuation is {name(example.label)}." if example.label else ""
    if example.answer == example.label:
        return f"The model answers {name(example.answer)}."
    return f"The model answers {name(example.answer)}, but the label is {name(example.label)}."


def _named(example: Preview) -> str:
    about = [f"“{label(example.text, 60)}”"] if example.text else []
    if example.label:
        about.append(f"labelled {example.label}")
    return f"{name(example.name)} ({', '.join(about)})" if about else name(example.name)


def _answer(result: Influence, test: Preview, known: dict[int, Preview]) -> Iterator[Block]:
    scores, loss = result.scores[test.row], result.test_losses[test.row]
    sides = [[known[row] for row in side] for side in top_examples(scores, result.top)]
    noun = "label" if test.answer and test.answer != test.label else "answer"
    goal = f"the {noun} {name(test.label)}" if test.label else "this text"
    sentences = [f"Test example {test.name}{f': “{test.text}”.' if test.text else '.'}", _outcome(test)]
    if not any(sides):
        sentences.append("No single training example moves its loss.")
    for examples, verb in zip(sides, ("helped", "hurt"), strict=True):
        sentences += [f"Training example {_named(example)} {verb} most." for example in examples[:1]]
    yield Prose(tuple(filter(None, sentences)))
    measure = _MEASURES.get(result.method, "Influence score")
    if test.picture is not None:
        rows: list[list[Preview | None]] = [[test, *sides[0][:_ACROSS]], [None, *sides[1][:_ACROSS]]]
        caption = (
            "Top left: the test example. Beside it, the training examples that helped most; below, those that hurt."
        )
        yield _gallery(rows, ["test"], [1, -1], caption)
    for examples, title in zip(sides, (f"Helped most towards {goal}", f"Pulled most away from {goal}"), strict=True):
        if examples:
            effects = [_signed(scores[example.row]) for example in examples]
            yield from _listing(examples, measure, effects, title, test)
    bars = tuple(
        _bar(example, scores[example.row], _signed(scores[example.row])) for example in (*sides[0], *sides[1][::-1])
    )
    if bars:
        axis = f"change in the {result.loss} without the example" if result.method == "exact" else measure
        naming = "count from 0" if result.index is None else "are named by their index"
        caption = f"The loss of test example {test.name} is {number(loss)}. Examples {naming}."
        yield Bars(
            bars,
            ("hurt", "helped"),
            axis,
            title=f"Effects on test example {test.name}",
            caption=caption,
            audience="expert",
        )


def _suspects(result: Influence, known: dict[int, Preview]) -> Iterator[Block]:
    examples, sizes = [known[row] for row in result.suspects[: 2 * result.top]], result.suspicion
    chances = result.method == "exact" and result.loss == "log loss"
    # In a network the first-order estimate ranks examples, but can be far above any real loss.
    scale = {"exact": "Loss if left out", "tracin": "Self-influence"}.get(result.method, "Loss plus self-influence")
    measure = "Chance of the label" if chances else scale
    values = [percent(np.exp(-sizes[example.row])) if chances else number(sizes[example.row]) for example in examples]
    noun = "examples" if len(examples) > 1 else "example"
    yield Prose(
        (
            f"The rest of the training data gives the least support to {noun} "
            f"{series([name(example.name) for example in examples])}: without one, the model would fit it badly. "
            "Look at them first. A rare or hard example with a right label can rank here too.",
        ),
        title="Likely wrong labels",
    )
    if examples[0].picture is not None:
        rows = [examples[start : start + _ACROSS] for start in range(0, min(len(examples), 20), _ACROSS)]
        yield _gallery(rows, [], [-1] * len(rows), "Suspects, each with its position and its label.")
    yield from _listing(examples, measure, values, "")
    bars = tuple(_bar(example, sizes[example.row], number(sizes[example.row])) for example in examples)
    yield Bars(bars, axis=scale.lower(), title="The strongest suspects", audience="expert")


def _listing(
    examples: list[Preview], measure: str, values: list[str], title: str, test: Preview | None = None
) -> Iterator[Table]:
    """Rows stand side by side, next to the test row. Texts and pictures get a line each."""
    if not examples[0].cells:
        columns = {
            "No.": [example.name for example in examples],
            "Input": [example.text for example in examples],
            "Label": [example.label for example in examples],
            "Model's answer": ["" if test else example.answer for example in examples],
            measure: values,
        }
        filled = {heading: cells for heading, cells in columns.items() if any(cells)}
        yield Table(tuple(zip(*filled.values(), strict=True)), tuple(filled), title=title)
        return
    names = (measure, "Label", "Model's answer", *(column for column, _ in examples[0].cells))
    corner = "Example"
    if test and len(test.cells) == len(examples[0].cells):
        tested = (test.label, test.answer, *(cell for _, cell in test.cells))
        names = (measure, *(f"{column}: {cell}" for column, cell in zip(names[1:], tested, strict=True)))
        corner = "The test example"
    across = (
        _ACROSS if max(map(len, [*values, *(cell for example in examples for _, cell in example.cells)])) < 9 else 3
    )
    for start in range(0, len(examples), across):
        group = list(zip(examples, values, strict=True))[start : start + across]
        cells = [
            (value, example.label, example.answer, *(cell for _, cell in example.cells)) for example, value in group
        ]
        header = (corner, *(f"No. {example.name}" for example, _ in group))
        yield Table(tuple(zip(names, *cells, strict=False)), header, title="" if start else title)


def _bar(example: Preview, value: float, text: str) -> Bar:
    words = f"{example.name}: {label(example.text, 44)}" if example.text else f"Example {example.name}"
    return Bar(words, float(value), text, label(example.label, 20) if example.label else "")


def _gallery(rows: Sequence[Sequence[Preview | None]], names: list[str], signs: list[int], caption: str) -> Picture:
    """Pictures in a grid, each pinned with its position and label. `names` replaces the first positions."""
    side = max(
        max(example.picture.shape[:2]) for row in rows for example in row if example and example.picture is not None
    )
    step, down = side + _GAP, side + 3 * _GAP
    pixels = np.full((len(rows) * down, max(map(len, rows)) * step, 3), 255, np.uint8)
    marks, waiting = [], iter(names)
    for level, (row, sign) in enumerate(zip(rows, signs, strict=True)):
        for place, example in enumerate(row):
            if example and example.picture is not None:
                height, width = example.picture.shape[:2]
                top, left = level * down + (side - height) // 2 + 2, place * step + (step - width) // 2
                area = np.zeros(pixels.shape[:2], bool)
                pixels[top : top + height, left : left + width] = example.picture
                area[top : top + height, left : left + width] = True
                text = f"{next(waiting, example.name)}: {label(example.label, 9)}"
                marks.append(Mark(text, sign, area, (place + 0.5) * step, level * down + side + 1.3 * _GAP))
    return Picture(pixels, caption, marks=tuple(marks), caption=caption)
