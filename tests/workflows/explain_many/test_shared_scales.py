"""Maps that stand together are coloured alike, and a cell reads the same on every page."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LinearRegression

import unmask
from unmask.report.blocks import Folds, Picture
from unmask.report.words import cell_text


def spot(brightness):
    pixels = np.zeros((16, 16, 3), np.uint8)
    pixels[:8, :8] = brightness
    return Image.fromarray(pixels)


def squared_light(images):
    return [float(np.asarray(image).mean()) ** 2 for image in images]


def pictures(blocks):
    return [block for block in blocks if isinstance(block, Picture)]


def test_pictures_side_by_side_share_one_scale():
    many = unmask.explain_many(squared_light, [spot(20), spot(200), spot(0)], "black", parts=(2, 2), check=False)
    assert [block.peak for block in pictures(many.page().blocks)] == pytest.approx([50**2, 50**2, 0])
    assert pictures(many[0].page().blocks)[0].peak == pytest.approx(5**2)


def test_methods_share_a_scale_unless_their_unit_is_unknown():
    methods = {"shapley": "shapley", "occlusion": "occlusion", "mine": lambda x: [1e6, 0, 0, 0]}
    result = unmask.compare(squared_light, [Image.new("RGB", (16, 16), (8, 8, 8))], methods, "black", parts=(2, 2))
    (folds,) = (block for block in result.page().blocks if isinstance(block, Folds))
    peaks = {fold.heading: pictures(fold.blocks)[0].peak for fold in folds.folds}
    assert peaks.pop("random") <= 1
    assert peaks == pytest.approx({"shapley": 8**2 - 6**2, "occlusion": 8**2 - 6**2, "mine": 1e6})


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        (31000, "31,000"),
        (-31000.0, "-31,000"),
        (1966, "1,966"),
        (1234.5, "1,234.5"),
        (1234567.8, "1,234,568"),
        (True, "True"),
    ],
)
def test_digits_are_grouped(cell, shown):
    assert cell_text(cell) == shown


def test_a_cell_reads_the_same_in_every_result():
    rows = pd.DataFrame({"loan": [1234567.0, 31000, 45000, 900000], "year": [1966, 1990, 2001, 1970]})
    model = LinearRegression().fit(rows, prices := rows @ [1, 1e4] + [0, 50, -80, 20])
    for result in (
        unmask.explain(model, rows[:1], rows),
        unmask.influence(model, (rows, prices), (rows[:1], prices[:1]), check=False),
    ):
        assert "1,234,567" in (page := result.to_html()) and "1966" in page
    assert unmask.explain(model, rows[1:2], rows, parts={"both": ["loan", "year"]}).data == ("31,000; 1990",)
