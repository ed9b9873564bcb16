"""What each activation of a clean run restores in a corrupted one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from unmask.core.result import Result, data_frame
from unmask.llm.internals.target_token import TargetToken
from unmask.report.blocks import Bar, Bars, Block, Page, Table, Verdict
from unmask.report.tokens import layer_heat_map, token, visible
from unmask.report.words import label, number, series

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["residual", "head", "mlp"]
KINDS: tuple[Kind, ...] = ("residual", "head", "mlp")
_SIDES = "moves away", "restores"
_AXIS = "share restored"
_CLOSE = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Patching(Result):
    """An effect is 0 if the logit difference stays the corrupted run's, and 1 if it becomes the clean run's."""

    clean: tuple[str, ...]
    corrupted: tuple[str, ...]
    aim: TargetToken
    #: (layers, positions): the residual stream as it enters a layer.
    residual: np.ndarray
    #: (layers, heads) and (layers,): each one's output at all positions.
    heads: np.ndarray
    mlps: np.ndarray
    clean_difference: float
    corrupted_difference: float
    exact: bool
    #: For the estimates that were tested: the kind, the layer, the position or head, and the exact effect.
    checks: tuple[tuple[Kind, int, int, float], ...]
    model: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_shape((len(self.mlps), len(self.clean)), "residual")
        self._require_shape((len(self.mlps), self.heads.shape[-1]), "heads")
        self._require_shape((len(self.mlps),), "mlps")
        self._require(len(self.clean) == len(self.corrupted), "the prompts must be of one length")
        known = {own[:3] for own in self._effects()} >= {own[:3] for own in self.checks}
        self._require(known and (self.exact or self.checks), "estimates need checks of their own places")

    def _effects(self) -> list[tuple[Kind, int, int, float]]:
        grids = zip(KINDS, (self.residual, self.heads, self.mlps[:, None]), strict=True)
        return [(kind, layer, i, own) for kind, grid in grids for (layer, i), own in np.ndenumerate(grid)]

    def _name(self, kind: Kind, layer: int, index: int) -> str:
        if kind == "residual":
            return f"{visible(self.clean[index])} at {index}, layer {layer}"
        return f"head {layer}.{index}" if kind == "head" else f"MLP {layer}"

    def page(self) -> Page:
        layer, head = np.unravel_index(self.heads.argmax(), self.heads.shape)
        title = f"Of the heads, {layer}.{head} restores most: {self.heads.max():.0%}"
        if self.heads.max() <= 0:
            title = "No single head restores the answer"
        if not self.exact:
            title += ", by estimate"
        swaps = [f"{token(a)} to {token(b)}" for a, b in zip(self.clean, self.corrupted, strict=True) if a != b]
        changes = series([*swaps[:3], *[f"{len(swaps) - 3} more"] * (len(swaps) > 3)] or ["the prompt"])
        subtitle = (
            f"Changing {changes} moves the logit difference of {self.aim.versus} from "
            f"{number(self.clean_difference, signed=True)} to {number(self.corrupted_difference, signed=True)}."
        )
        return Page(title, tuple(self._blocks()), label(self.model, 100), subtitle)

    def _blocks(self) -> Iterator[Block]:
        effects = self._effects()
        if not self.exact:
            yield from self._tested({own[:3]: own[3] for own in effects})
        parts = sorted((own for own in effects if own[0] != "residual"), key=lambda own: -abs(own[3]))[:8]
        bars = tuple(Bar(self._name(*own[:3]), own[3], f"{own[3]:+.0%}") for own in parts)
        yield Bars(bars, _SIDES, _AXIS, title="Heads and MLPs", caption="Layer.head, from 0.", half=True)
        peaks = np.abs(self.residual).argmax(0)
        places = [(int(peaks[i]), i, self.residual[peaks[i], i]) for i in range(len(self.clean))]
        places = (
            sorted((own for own in places if abs(own[2]) >= 0.005), key=lambda own: -abs(own[2]))[:8] or places[-1:]
        )
        bars = tuple(Bar(self._name("residual", layer, i), own, f"{own:+.0%}") for layer, i, own in places)
        yield Bars(bars, _SIDES, _AXIS, title="Positions", caption="Each where it matters most.", half=True)
        yield layer_heat_map(self.heads, "head", _SIDES, _AXIS, title="Every head", half=True)
        yield layer_heat_map(self.residual, "position", _SIDES, _AXIS, title="The residual stream", half=True)
        yield from self.aim.notes(
            "Each activation is copied alone. Parts work together, so shares need not sum to one."
        )

    def _tested(self, estimates: dict[tuple[Kind, int, int], float]) -> Iterator[Block]:
        tests = [(self._name(*own[:3]), estimates[own[:3]], own[3]) for own in self.checks]
        missed = sum(abs(estimate - exact) > _CLOSE for _, estimate, exact in tests)
        reason = (
            f"Of the {len(tests)} that were tested, {missed or 'none'} missed the exact share by over {_CLOSE:.0%}."
        )
        if missed:
            yield Verdict("caution", "Rough estimates", f"{reason} Use the exact method before you rely on one.")
        else:
            yield Verdict("good", "The largest estimates hold", f"{reason} Small ones were not tested.")
        rows = tuple((name, f"{estimate:+.0%}", f"{exact:+.0%}") for name, estimate, exact in tests)
        yield Table(rows, ("activation", "estimate", "exact"), title="Tested estimates", audience="expert")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each activation. `index` is the position in the residual stream, or the head."""
        columns = zip(*self._effects(), strict=True)
        return data_frame(dict(zip(("kind", "layer", "index", "effect"), columns, strict=True)))
