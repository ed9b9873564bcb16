"""Trees in a form that is the same for all libraries, and their conversion to the kernels' arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.schema import one_number_type
from unmask.core.structure import StructureError
from unmask.models.structure.scores import Link
from unmask.numerics.trees.nodes import Nodes, levels

#: From what a final estimator is given, and the positions of some of its columns, to (columns, rows) float64.
Reader = Callable[[Any, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Tree:
    """Node 0 is the root. A number goes left if it is at most the threshold, and a category if its code is listed."""

    left: np.ndarray  # negative at a leaf
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    cover: np.ndarray
    #: (nodes, width): what a leaf adds to the outputs from `output` on.
    values: np.ndarray
    output: int | np.ndarray = 0
    categories: Mapping[int, np.ndarray] = field(default_factory=dict)
    #: Where these are several trees end to end, which is quicker to build: each one's number of nodes. Children then
    #: count from their own root, and `output` has an entry a tree.
    sizes: np.ndarray | None = None


class Forest:
    """A final estimator that is a sum of trees. `origins` gives the input column behind each that the trees read."""

    def __init__(
        self,
        trees: Sequence[Tree],
        intercepts: Any,
        read: Reader,
        link: Link = None,
        precision: float = 1e-9,
        origins: Sequence[int] | None = None,
        missing: float = np.nan,
    ) -> None:
        if not trees:
            raise StructureError("it has no trees")
        self.intercepts, self.read = np.ravel(intercepts).astype(float), read
        self.link, self.precision = link, precision
        #: The number that `read` turns into NaN.
        self.missing = missing
        sizes = np.concatenate([[len(tree.left)] if tree.sizes is None else tree.sizes for tree in trees])
        self._roots = (np.cumsum(sizes) - sizes).astype(np.int32)

        def joined(name: str, dtype: Any) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype, copy=False)

        children = np.column_stack([joined("left", np.int32), joined("right", np.int32)])
        inner = children[:, 0] >= 0
        if (children[inner] < 0).any() or (children >= np.repeat(sizes, sizes)[:, None])[inner].any():
            raise StructureError("its trees are damaged")  # the kernels follow these numbers unchecked
        children = np.where(inner[:, None], children + np.repeat(self._roots, sizes)[:, None], -1)
        if np.bincount(np.r_[self._roots, children[inner].ravel()]).max() > 1:
            raise StructureError("its trees are damaged")
        column = np.zeros(len(children), np.int32)
        self.used, column[inner] = np.unique(joined("column", int)[inner], return_inverse=True)
        self.origins = self.used if origins is None else np.asarray(origins, dtype=int)[self.used]
        threshold, missing_left = joined("threshold", float), joined("missing_left", bool)
        categories = _category_sets(trees, len(children))
        self.nodes = Nodes(children, column, threshold, missing_left, *categories, joined("cover", float))
        self.depth = len(levels(self.nodes, self._roots)) - 1
        self._values, self._sizes = joined("values", float), sizes
        self._outputs = np.hstack([tree.output for tree in trees])
        self.width = int(self._outputs.max()) + self._values.shape[1]

    def weighted(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a weighted sum of the outputs: the roots of the trees that count, and a value for each node."""
        by_tree = weights[self._outputs[:, None] + np.arange(self._values.shape[1])]
        leaves = np.einsum("ij,ij->i", self._values, np.repeat(by_tree, self._sizes, axis=0))
        return self._roots[by_tree.any(axis=1)], leaves


def _category_sets(trees: Sequence[Tree], count: int) -> tuple[np.ndarray, np.ndarray]:
    ranges, flags, end = np.zeros((count, 2), np.int64), [np.zeros(0, bool)], 0
    for root, tree in zip(np.cumsum([0, *(len(tree.left) for tree in trees)]), trees, strict=False):
        for node, codes in tree.categories.items():
            flags.append(np.bincount(codes, minlength=1) > 0)
            ranges[root + node] = end, end + len(flags[-1])
            end += len(flags[-1])
    return ranges, np.concatenate(flags)


def set_bits(words: Any) -> np.ndarray:
    """The codes in a bit set of 32-bit words."""
    return np.flatnonzero(np.unpackbits(np.asarray(words, dtype="<u4").view(np.uint8), bitorder="little"))


def as_float32(table: Any, used: np.ndarray) -> np.ndarray:
    return numeric_columns(table, used, np.float32)


def numeric_columns(
    table: Any, used: np.ndarray, dtype: Any, categories: Mapping[int, Sequence[Any]] = {}, unstored: float = 0.0
) -> np.ndarray:
    """Some columns as the model sees them: rounded to `dtype`, with the training codes of categories.

    `unstored` is what a sparse matrix's gaps stand for.
    """
    if hasattr(table, "tocsc"):
        stored = table.tocsc()[:, used].tocoo()
        cells = np.full((len(used), table.shape[0]), unstored)
        cells[stored.col, stored.row] = stored.data.astype(dtype)
        return cells
    if not isinstance(table, pd.DataFrame) or one_number_type(table):
        cells = table.to_numpy() if isinstance(table, pd.DataFrame) else np.asarray(table)
        return cells.T[used].astype(dtype, copy=False).astype(float, copy=False)
    table = table.iloc[:, used]
    for place in np.flatnonzero([isinstance(kind, pd.CategoricalDtype) for kind in table.dtypes]).tolist():
        if (position := used[place]) in categories:
            column = table.iloc[:, place].array
            codes = pd.Index(categories[position] or column.categories).get_indexer(column.categories)
            table.isetitem(place, np.append(np.where(codes >= 0, codes, np.nan), np.nan)[column.codes])
    return np.ascontiguousarray(table.to_numpy(dtype, na_value=np.nan).T, dtype=float)
