"""Describe a visualization: the input that the search made, and how its score rose."""

from collections.abc import Iterator

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Block, HeatMap, Page, Picture, Plot, Prose
from unmask.report.scales import shrink
from unmask.report.words import class_name, label, name, number, percent
from unmask.workflows.explain.page import probability_bars, settings_table
from unmask.workflows.visualize.result import Visualization


def _subject(result: Visualization) -> str:
    if result.layer is not None:
        return f"unit {result.unit} of {name(result.layer or 'the model')}"
    if result.target is None:
        return "the output"
    return class_name(result.target) if result.prediction is not None else f"output {name(result.target)}"


@page_of.register
def visualization_page(result: Visualization) -> Page:
    title = f"An input made to raise {_subject(result)}"
    if result.prediction is not None:
        title = f"What the model looks for in {_subject(result)}"
    subtitle = f"The {label(result.scale)} went from {number(result.start)} to {number(result.score)}."
    if result.target in (chances := dict(result.probabilities)):
        subtitle = f"The model gives it a probability of {percent(chances[result.target])} for the input below."
    if result.prediction is not None and result.prediction != result.target:
        subtitle += f" The search fell short: the model answers {class_name(result.prediction)}."
    elif result.score <= result.start:
        subtitle += " The search fell short: the score did not rise."
    return Page(title, tuple(_blocks(result)), label(result.model, 100), subtitle)


def _blocks(result: Visualization) -> Iterator[Block]:
    caption = "It was made by following the model's gradient from a blank. The scores are for exactly this input."
    if result.picture is not None:
        yield Picture(result.picture, "The picture that the search made", caption=caption)
    else:
        grid = result.input.reshape(-1, result.input.shape[-1])
        axes = ("row", len(grid)), ("position", grid.shape[1])
        yield HeatMap(
            shrink(grid, (56, 112)), *axes, np.abs(grid).max(), ("negative", "positive"), "value", caption=caption
        )
    if result.probabilities:
        yield probability_bars(result.probabilities, result.target, result.target, "Likeliest answers")
    steps, scale = np.arange(len(result.curve)), label(result.scale)
    yield Plot(
        steps,
        (("during the search", result.curve),),
        "step",
        scale,
        title="The search",
        half=bool(result.probabilities),
    )
    facts = {
        "scale": result.scale,
        "score": result.score,
        "start": result.start,
        "steps": len(steps),
        "seed": str(result.seed),
    }
    yield settings_table(list(facts.items()))
    caveat = "This is one of many inputs that score highly, and no real example. Another seed gives another."
    yield Prose((caveat, *result.notes), title="Good to know")
