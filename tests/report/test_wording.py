"""Names and scales on the page of an explanation."""

from dataclasses import replace

import numpy as np
import records

from unmask.report.blocks import Bars, Picture

SHARK, OTHER = "great white shark, white shark, man-eater", "tiger shark, Galeocerdo cuvieri"


def bars(result, title):
    return next(
        block for block in result.page().view("expert") if isinstance(block, Bars) and block.title.startswith(title)
    )


def photo(*classes):
    regions = np.arange(4, dtype=np.uint16).reshape(2, 2)
    values, chances = np.array([1, -0.5, 0.2, 0.1]), tuple(zip(classes, (0.6, 0.3, 0.1), strict=True))
    image = {
        "picture": np.zeros((2, 2, 3), np.uint8),
        "regions": regions,
        "heatmap": values[regions].astype(np.float32),
    }
    return records.explanation(values, target=SHARK, prediction=SHARK, probabilities=chances, **image)


def test_an_image_class_goes_by_its_first_name_unless_that_is_ambiguous():
    e = photo(SHARK, OTHER, "ray")
    assert str(e).startswith("The model answered “great white shark”.") and SHARK in e.to_html()
    assert [bar.label for bar in bars(e, "Likeliest").bars] == ["great white shark", "tiger shark", "ray"]
    assert str(photo(SHARK, "great white shark", "ray")).startswith(f"The model answered “{SHARK}”.")


def test_relevance_is_not_called_log_odds():
    block = bars(replace(records.text(), method="lrp", additive=False), "Effect of")
    assert block.axis == "relevance" and "log-odds" not in block.title


def test_the_best_additive_fit_is_never_shown_below_the_score():
    shown = bars(records.check(score=0.8, ceiling=0.3), "Faithfulness").bars
    assert (shown[-1].label, shown[-1].value) == ("Best additive fit", 0.8)


def test_a_leftover_region_that_gets_a_plain_bar_is_numbered_too():
    regions, values = np.arange(9, dtype=np.uint16).reshape(3, 3), np.arange(9.0, 0, -1)
    image = {"picture": np.zeros((3, 3, 3), np.uint8), "regions": regions, "heatmap": np.float32(values[regions])}
    blocks = {type(block): block for block in records.explanation(values, **image).page().view("plain")}
    assert sum(not mark.minor for mark in blocks[Picture].marks) == len(blocks[Bars].bars) == 9
