"""Regions are named by colour and place, and keep their numbers."""

import numpy as np
import pytest
from PIL import Image, ImageColor

import unmask
from unmask.inputs.image.region_names import colour_name, region_number


@pytest.mark.parametrize(
    ("css", "name"),
    [(name, name) for name in ("black", "white", "grey", "red", "orange", "yellow", "green", "blue", "purple", "olive")]
    + [
        ("saddlebrown", "brown"),
        ("hotpink", "pink"),
        ("wheat", "beige"),
        ("lightblue", "light blue"),
        ("#003300", "dark green"),
    ],
)
def test_a_colour_gets_its_everyday_name(css, name):
    assert colour_name(*np.array(ImageColor.getrgb(css)) / 255) == name


def test_a_user_s_segments_are_named_by_colour_and_place_and_keep_their_numbers():
    cells = np.array([[(255, 140, 0), (0, 0, 255)], [(255, 255, 255), (0, 160, 0)]], np.uint8)
    photo, segments = (
        Image.fromarray(cells.repeat(6, 0).repeat(6, 1)),
        np.kron([[70, 3], [-1, 12]], np.ones((6, 6), int)),
    )
    e = unmask.explain(lambda photos: [np.mean(one) for one in photos], photo, parts=segments, check=False)
    assert e.parts == (
        "the white patch at the bottom left (-1)",
        "the blue patch at the top right (3)",
        "the green patch at the bottom right (12)",
        "the orange patch at the top left (70)",
    )
    assert [region_number(name) for name in (*e.parts, "region 8 (top)")] == ["-1", "3", "12", "70", "8"]
