import io
import os
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import records
from matplotlib.image import imread

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_plots_are_not_blank_from_a_script_without_a_display(tmp_path):
    script = (
        "import sys, unmask; e = unmask.load(sys.argv[1]); e.summary()\n"
        "assert not {'matplotlib', 'jinja2', 'rich', 'pandas'} & set(sys.modules)\n"
        "e.save(sys.argv[2]); assert 'matplotlib.pyplot' not in sys.modules"
    )
    files = records.table().save(tmp_path / "e.json"), tmp_path / "e.png"
    environment = os.environ | {"DISPLAY": "", "MPLBACKEND": "TkAgg"}
    subprocess.run([sys.executable, "-c", script, *files], check=True, env=environment)
    red, _, blue, _ = imread(files[1]).T
    assert (blue - red > 0.5).mean() > 0.005 and (red - blue > 0.5).mean() > 0.001


def test_bars_hold_the_values_and_global_settings_stay():
    before = matplotlib.rcParams.copy()
    figure = records.explanation([0.5, -2, 1]).plot()
    bars = next(axes for axes in figure.axes if axes.containers)
    assert [patch.get_width() for patch in bars.patches] == [-2, 1, 0.5]
    assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_a_figure_displays_in_a_notebook():
    assert imread(io.BytesIO(records.check().plot()._repr_png_())).std() > 0.05


def test_markup_and_formulas_in_data_stay_text(tmp_path):
    root = ElementTree.parse(records.marked_up().save(tmp_path / "e.svg")).getroot()
    assert not {node.tag.rpartition("}")[2] for node in root.iter()} & {"script", "img"}


def test_any_script_is_drawn_or_spelled_out():
    figure = records.text("很棒 अच्छा رائع 🍿 \U0010fffd").plot("plain")
    figure.draw_without_rendering()  # a missing glyph would warn
    assert "[U+10FFFD]" in [text.get_text() for axes in figure.axes for text in axes.texts]


def test_heatmap_scaling_is_true_and_centred_on_zero():
    figure = records.regression([0.004, 0, -0.002, 0], shape=(2, 2)).plot()
    (image,) = (image for axes in figure.axes for image in axes.images)
    assert image.get_clim() == (image.colorbar.vmin, image.colorbar.vmax) == (-0.004, 0.004)


@pytest.mark.parametrize("audience", ["plain", "expert"])
def test_heatmap_scaling_says_when_there_is_no_signal(audience):
    figure = records.regression(np.zeros(4), shape=(2, 2)).plot(audience)
    assert any("No signal" in text.get_text() for axes in figure.axes for text in axes.texts)
