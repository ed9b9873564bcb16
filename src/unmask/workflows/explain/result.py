"""The result of explaining one answer."""

import math
import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from unmask.core.cutoff import Cutoff
from unmask.core.errors import require
from unmask.core.fields import Raster
from unmask.core.quantity import Quantity
from unmask.core.result import Result, data_frame, sarif_of
from unmask.report.words import count, label
from unmask.workflows.check.result import Check
from unmask.workflows.explain.graph_excerpt import GraphExcerpt, NodeRelevance

if TYPE_CHECKING:
    import pandas as pd

Label = str | int | float | bool


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """How much each part of one input moved a model's answer. It has one shape for every model."""

    parts: tuple[str, ...]
    values: np.ndarray
    #: Standard errors: zero when exact, None for a method that has none.
    errors: np.ndarray | None
    #: The output with every part removed, and with none. Both are on `scale`.
    base: float
    output: float
    #: The class or output that is explained; None for a model with a single, unnamed output.
    target: Label | None
    #: "log-odds", "margin", "probability" or "raw"; or an inner scale: "log", "transformed target", "uncalibrated ...".
    scale: str
    method: str
    exact: bool
    #: Inputs passed to the model, the check's not counted.
    calls: int
    seed: int
    #: Whether base + sum(values) is meant to equal output.
    additive: bool
    #: What one part is, in the singular: "column", "word", "token", "sentence", "line", "element", ...
    unit: str
    #: What removing a part means, to follow "A removed word is ...": "deleted from the text".
    removal: str
    #: A short name of the model, such as "Pipeline(RandomForestClassifier)".
    model: str
    #: For a classifier, the class that it chose; otherwise None. If `multi_label`: the target if the model gave that
    #: label, else the likeliest label that it gave, else None.
    prediction: Label | None = None
    #: Where the model gives probabilities: the target and the likeliest classes (up to ten), likeliest first.
    probabilities: tuple[tuple[Label, float], ...] = ()
    #: The method's settings and measurements, such as "budget" and "fit", as JSON values.
    settings: dict[str, Any] = field(default_factory=dict)
    #: Each method that `auto` ran, in order: "method", "calls", and where checked "verdict" and "score".
    tried: tuple[dict[str, Any], ...] = ()
    #: What a reader must know to read the values rightly, in sentences.
    notes: tuple[str, ...] = ()
    #: For tables and tensors, what the input holds in each part; None where missing.
    data: tuple[Label | None, ...] | None = None
    #: For text: the original, and each part's character range in it.
    text: str | None = None
    spans: tuple[tuple[int, int], ...] | None = None
    #: The character range past the model's window, which the model never saw.
    unseen: tuple[int, int] | None = None
    #: For source code: its language, and the file that it came from.
    language: str | None = None
    path: str | None = None
    #: For a tensor, the shape in which the parts lie: values.reshape(shape). None for a free segmentation.
    shape: tuple[int, ...] | None = None
    #: For an image, as the model saw it: (height, width, 3) bytes, each pixel's part, and each pixel's value.
    picture: Raster | None = None
    regions: Raster | None = None
    heatmap: Raster | None = None
    #: For a graph: (parts, 2) node numbers where the parts are edges, and as much of it as a page draws.
    edges: np.ndarray | None = None
    graph: GraphExcerpt | None = None
    #: From gnn_lrp: the strongest walks, strongest first, and the subgraphs that were asked for, as (nodes, relevance).
    walks: tuple[NodeRelevance, ...] | None = None
    subgraphs: tuple[NodeRelevance, ...] | None = None
    #: From gnn_explainer: the mask that it learnt for each of the nodes' features, from 0 to 1.
    features: np.ndarray | None = None
    #: From graph_shapley: the mean size of each part's effect, which is large also where effects of both signs cancel.
    sensitivity: np.ndarray | None = None
    #: (parts, parts), where asked for: half of each pair's interaction, and on the diagonal the rest of each value.
    interactions: np.ndarray | None = None
    check: Check | None = None
    #: Whether the model decides on each label separately.
    multi_label: bool = False
    #: Parts that act together, strongest first, as (position, position, value). The value is what the two do
    #: together beyond the sum of what each does alone.
    pairs: tuple[tuple[int, int, float], ...] = ()
    #: Positions of a few parts that alone keep the model's answer, and of a few whose removal changes it. The model
    #: has confirmed each set. None if it was not looked for or none was found.
    sufficient: tuple[int, ...] | None = None
    necessary: tuple[int, ...] | None = None
    #: Whether the model gives the same answer with every part removed; None if that was not tested.
    default_answer: bool | None = None
    #: The strongest parts, and the positions in `pairs`, that fresh removals bear out. None if they were not tested.
    confirmed: tuple[int, ...] | None = None
    confirmed_pairs: tuple[int, ...] | None = None
    #: A binary classifier's cut-off.
    cutoff: Cutoff | None = None
    #: Where the input was compared with the background rows that got the other decision: how many did, and of how many.
    contrast: tuple[int, int] | None = None
    #: What a regressor predicts, where `output` is on the scale "log" or "transformed target".
    raw_output: float | None = None
    #: What a regressor's number is, where the model says so.
    quantity: Quantity | None = None
    #: The class, output or answer that the target is set against. `base`, `output` and `values` then compare the two.
    foil: Label | None = None
    #: For a detector or a segmenter: 1 for each pixel of `picture` in the box or mask that is explained.
    area: Raster | None = None
    #: For a Window: the name of each axis of `shape`, and a label for each place on it.
    axes: tuple[tuple[str, tuple[str, ...]], ...] | None = None
    #: For several inputs, or a row with its words: each input's name and its number of parts, in the parts' order.
    inputs: tuple[tuple[str, int], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        size = len(self.parts)
        self._require(size, "it needs at least one part")
        self._require(self.values.shape == (size,), "values must hold one number a part")
        self._require(np.isfinite(self.values).all(), "values must be finite")
        if self.errors is not None:
            self._require(self.errors.shape == (size,), "errors must hold one number a part")
            self._require(not (self.errors < 0).any(), "errors cannot be negative")
        self._require(not self.cutoff or self.target in self.cutoff.labels, "the cut-off must be on the target")
        self._require(self.cutoff or not self.contrast, "a contrast needs a cut-off")
        pairs = self.interactions
        self._require(pairs is None or pairs.shape == (size, size), "interactions must hold one number a pair")
        members = [*(self.sufficient or ()), *(self.necessary or ()), *(self.confirmed or ())]
        members += [member for pair in self.pairs for member in pair[:2]]
        self._require(all(0 <= member < size for member in members), "pairs and sets must name parts by position")
        self._require(set(self.confirmed_pairs or ()) <= set(range(len(self.pairs))), "confirmed_pairs must be pairs")
        for name, items in (("data", self.data), ("spans", self.spans), ("sensitivity", self.sensitivity)):
            self._require(items is None or len(items) == size, f"{name} must hold one item a part")
        self._require(self.edges is None or self.edges.shape == (size, 2), "edges must hold two nodes a part")
        self._require(self.graph is None or len(self.graph.kinds) == size, "graph must hold one kind a part")
        ranges = (self.spans or ()) + ((self.unseen,) if self.unseen else ())
        length = -1 if self.text is None else len(self.text)
        self._require(all(0 <= a <= b <= length for a, b in ranges), "spans and unseen must lie in the text")
        if self.shape is not None:
            fits = math.prod(self.shape) == size and min(self.shape, default=1) > 0
            self._require(fits, "shape must have one place a part")
        self._require(
            not self.axes or tuple(len(labels) for _, labels in self.axes) == self.shape, "axes must fit shape"
        )
        counts = [count for _, count in self.inputs]
        self._require(not counts or (sum(counts) == size and min(counts) > 0), "inputs must share out the parts")
        if self.picture is not None or self.regions is not None or self.heatmap is not None:
            picture, regions, heatmap = (np.asarray(array) for array in (self.picture, self.regions, self.heatmap))
            grid = regions.shape
            self._require(len(grid) == 2 and heatmap.shape == grid, "regions and heatmap must be of one size")
            self._require(
                (picture.shape, picture.dtype) == ((*grid, 3), np.uint8), "picture must be their size, in RGB"
            )
            self._require(self.area is None or self.area.shape == grid, "area must be the picture's size")
            numbered = regions.dtype.kind == "u" and np.array_equal(np.unique(regions), np.arange(size))
            self._require(numbered, "regions must number the parts")

    def to_frame(self) -> "pd.DataFrame":
        """A row a part: part, value, error, and where they apply data, start, end, source, target, sensitivity."""
        errors = np.nan if self.errors is None else self.errors
        frame = data_frame({"part": _column(self.parts), "value": self.values, "error": errors})
        if self.data is not None:
            frame["data"] = _column(self.data)
        if self.inputs:
            frame["input"] = _column(tuple(name for name, count in self.inputs for _ in range(count)))
        if self.spans is not None:
            frame[["start", "end"]] = np.array(self.spans)
        if self.edges is not None:
            frame[["source", "target"]] = self.edges
        if self.sensitivity is not None:
            frame["sensitivity"] = self.sensitivity
        return frame

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for shap's own plots. The errors become its `error_std`."""
        shap = require("shap")
        warn_of_shap_plots(self.method, self.additive)
        data: Any = self.data and [np.nan if item is None else item for item in self.data]
        if self.text is not None and self.spans:
            # shap's text plot joins the pieces as they are, so each takes the gap that follows it.
            starts = [0, *(start for start, _ in self.spans[1:])]
            ends = [*starts[1:], self.spans[-1][1]]
            data = [self.text[start:end] for start, end in zip(starts, ends, strict=True)]
        return shap.Explanation(
            values=self.values.astype(float),
            base_values=self.base,
            data=None if data is None else np.array(data, dtype=object),
            feature_names=list(self.parts),
            error_std=None if self.errors is None else self.errors.astype(float),
        )

    def to_sarif(self) -> str:
        """For source code: the parts that support the answer most, as a SARIF 2.1.0 log."""
        return sarif_of(self)

    def __repr__(self) -> str:
        return explanation_repr(self, count(len(self.parts), label(self.unit)))


def explanation_repr(result: Any, size: str) -> str:
    """The repr of one explanation or of many."""
    target = "" if result.target is None else f" of {label(repr(result.target), 40)}"
    verdict = result.check.verdict if result.check else "not checked"
    return f"<{type(result).__name__}{target}: {size}, {label(result.method)}, {label(result.scale)}, {verdict}>"


def warn_of_shap_plots(method: str, additive: bool = True, mixed_targets: bool = False) -> None:
    """Warn the caller of `to_shap` where shap's plots would mislead."""
    if not additive:
        message = f"{method} values do not add up: the total in shap's plots is not the model's output."
        warnings.warn(message, stacklevel=3)
    if mixed_targets:
        message = "Each input's values are about its own predicted class, and shap's plots will mix them."
        warnings.warn(f"{message} Pass target= to explain_many for one class.", stacklevel=3)


def _column(items: tuple[Any, ...]) -> "pd.Series":
    """Objects, because pandas' own string type refuses lone surrogates and would merge 1 with 1.0."""
    import pandas as pd

    return pd.Series(items, dtype=object)
