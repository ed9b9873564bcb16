"""Each part's states, for the solver: the runs of levels that all the trees treat alike."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from unmask.core.structure import Sum
from unmask.numerics.trees.ensemble import Ensemble
from unmask.workflows.counterfactuals.candidates import Space, fractions
from unmask.workflows.counterfactuals.compiled_model import Encoding, columns_by_part, encode_domains
from unmask.workflows.counterfactuals.proof.integer_program import States
from unmask.workflows.counterfactuals.table import Table

_COARSE = 256  # a longer domain is read at this many levels, and then more closely wherever two neighbours differ


def state_refinements(
    table: Table, space: Space, total: Sum, bound: float, encoding: Encoding | None
) -> Iterator[list[States]]:
    """The states within `bound`, each named by its cheapest level. The last reading is exact.

    The quick encoding comes first: it shows whether the program is small enough, and where to look closely.
    """
    columns, nodes = columns_by_part(table, total), cast(Ensemble, total.terms).nodes
    slack, inner = bound - space.distance(space.origin), np.flatnonzero(nodes.children[:, 0] >= 0)
    reach = [np.flatnonzero(domain.costs <= slack + domain.costs[domain.origin]) for domain in space.domains]
    reach = [space.within(part, levels) for part, levels in enumerate(reach)]
    tested = nodes.column[inner].astype(np.min_scalar_type(len(total.sources)))  # small integers sort far faster
    ends = np.cumsum(np.bincount(tested, minlength=len(total.sources)))
    thresholds = np.split(nodes.threshold[inner[np.argsort(tested, kind="stable")]], ends)
    by_category = set(tested[np.not_equal(*nodes.categories.take(inner, axis=0).T)].tolist())
    cuts = {column: np.sort(values) for column, values in enumerate(thresholds) if column not in by_category}

    def binned(part: int, cells: np.ndarray) -> np.ndarray:
        """The same shape as `cells`, and the same wherever no threshold lies between two values."""
        bins = [
            np.searchsorted(cuts[c], values) if c in cuts else values
            for c, values in zip(columns[part], cells, strict=True)
        ]
        return np.where(np.isnan(cells), -0.5, np.reshape(bins, cells.shape))

    def states(cells: list[np.ndarray]) -> list[States]:
        parts = []
        for domain, encoded, at, values, part_bins in zip(
            space.domains, columns, picks, cells, bins_by_part, strict=True
        ):
            costs, firsts = domain.costs[at], np.append(0, _edges(part_bins) + 1)
            cheapest = np.lexsort((costs, np.searchsorted(firsts, np.arange(len(at)), "right")))[firsts]
            parts.append(States(at[cheapest], costs[cheapest], dict(zip(encoded, values[:, cheapest], strict=True))))
        return parts

    picks, bins_by_part = list(reach), []
    long = [part for part, within in enumerate(reach) if space.ordered[part] and len(within) > _COARSE]
    for part in long:
        within, domain = reach[part], space.domains[part]
        edges = _edges(binned(part, encoding.read(part, within))) if encoding else np.zeros(0, int)
        at = np.append(edges[:, None] + np.arange(-1, 3), (len(within) - 1) * fractions(_COARSE)).astype(int)
        picks[part] = np.union1d(
            within.take(np.append(at, len(within) - 2), mode="clip"), [domain.origin, domain.pivot]
        )
    if encoding:
        cells = [encoding.read(part, levels) for part, levels in enumerate(picks)]
        bins_by_part = [binned(part, values) for part, values in enumerate(cells)]
        yield states(cells)
        if all(encoding.is_exact(part, within) for part, within in enumerate(reach)):
            return
    expected, refined = bins_by_part, picks
    while True:
        picks, refined = refined, list(refined)
        (cells,) = encode_domains([table], total, [picks])
        bins_by_part = [binned(part, values) for part, values in enumerate(cells)]
        for part in long:
            refined[part] = _refine(reach[part], picks[part], cells[part], _edges(bins_by_part[part]))
        if sum(map(len, refined)) == sum(map(len, picks)):
            break
    if not (encoding and all(map(np.array_equal, bins_by_part, expected))):
        yield states(cells)


def _edges(bins_by_part: np.ndarray) -> np.ndarray:
    """The places that differ from the next."""
    return np.flatnonzero((bins_by_part[:, 1:] != bins_by_part[:, :-1]).any(axis=0))


def _refine(reach: np.ndarray, picks: np.ndarray, cells: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The picks, and more levels at each edge. Where the encoding rises and falls, every level."""
    steps, at = np.diff(cells, axis=1), np.searchsorted(reach, picks)
    if ((steps > 0).any(axis=1) & (steps < 0).any(axis=1)).any():
        return reach
    return reach[np.union1d(at, np.linspace(at[edges], at[edges + 1], 24 if len(edges) < 100 else 5).astype(int))]
