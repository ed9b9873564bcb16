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
#: The kind of activation, its layer, and the position or head.
Place = tuple[Kind, int, int]
SIDES = "moves away", "restores"
AXIS = "share restored"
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
    #: The positions at which the prompts differ.
    changed: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_shape((len(self.mlps), len(self.clean)), "residual")
        self._require_shape((len(self.mlps), self.heads.shape[-1]), "heads")
        self._require_shape((len(self.mlps),), "mlps")
        self._require(len(self.clean) == len(self.corrupted), "the prompts must be of one length")
        self._require(all(0 <= place < len(self.clean) for place in self.changed), "changed must hold positions")
        known = self._effects().keys() >= {check[:3] for check in self.checks}
        self._require(known and (self.exact or self.checks), "estimates need checks of their own places")

    def _effects(self) -> dict[Place, float]:
        grids = zip(KINDS, (self.residual, self.heads, self.mlps[:, None]), strict=True)
        return {(kind, layer, i): effect for kind, grid in grids for (layer, i), effect in np.ndenumerate(grid)}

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
        if len(swaps) > 3:
            swaps[3:] = [f"{len(swaps) - 3} more"]
        changes = series(swaps or ["the prompt"])
        subtitle = (
            f"Changing {changes} moves the logit difference of {self.aim.versus} from "
            f"{number(self.clean_difference, signed=True)} to {number(self.corrupted_difference, signed=True)}."
        )
        return Page(title, tuple(self._blocks()), label(self.model, 100), subtitle)

    def _blocks(self) -> Iterator[Block]:
        effects = self._effects()
        if not self.exact:
            yield estimates_verdict(tests := self.tests())
            rows = tuple((name, f"{estimate:+.0%}", f"{exact:+.0%}") for name, estimate, exact in tests)
            yield Table(rows, ("activation", "estimate", "exact"), title="Tested estimates", audience="expert")

        def largest(places: list[Place]) -> tuple[Bar, ...]:
            ranked = sorted(places, key=lambda place: -abs(effects[place]))[:8]
            return tuple(Bar(self._name(*place), effects[place], f"{effects[place]:+.0%}") for place in ranked)

        bars = largest([place for place in effects if place[0] != "residual"])
        yield Bars(bars, SIDES, AXIS, title="Heads and MLPs", caption="Layer.head, from 0.", half=True)
        peaks: list[Place] = [("residual", int(layer), i) for i, layer in enumerate(np.abs(self.residual).argmax(0))]
        bars = largest([place for place in peaks if abs(effects[place]) >= 0.005] or peaks[-1:])
        yield Bars(bars, SIDES, AXIS, title="Positions", caption="Each where it matters most.", half=True)
        yield layer_heat_map(self.heads, "head", SIDES, AXIS, title="Every head", half=True)
        yield layer_heat_map(self.residual, "position", SIDES, AXIS, title="The residual stream", half=True)
        yield from self.aim.notes(
            "Each activation is copied alone. Parts work together, so shares need not sum to one."
        )

    def tests(self) -> list[tuple[str, float, float]]:
        """Each tested activation's name, estimate and exact effect."""
        estimates = self._effects()
        return [(self._name(kind, layer, i), estimates[kind, layer, i], exact) for kind, layer, i, exact in self.checks]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each activation. `index` is the position in the residual stream, or the head."""
        columns = zip(*((*place, effect) for place, effect in self._effects().items()), strict=True)
        return data_frame(dict(zip(("kind", "layer", "index", "effect"), columns, strict=True)))


def estimates_verdict(tests: list[tuple[str, float, float]]) -> Verdict:
    missed = sum(abs(estimate - exact) > _CLOSE for _, estimate, exact in tests)
    reason = f"Of the {len(tests)} that were tested, {missed or 'none'} missed the exact share by over {_CLOSE:.0%}."
    if missed:
        return Verdict("caution", "Rough estimates", f"{reason} Use the exact method before you rely on one.")
    return Verdict("good", "The largest estimates hold", f"{reason} Small ones were not tested.")
