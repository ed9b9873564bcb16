"""Any input but a table's row as a space to search. Its kind says how each part can be edited."""

from typing import Any

import numpy as np

from unmask.core.model import Model
from unmask.core.protocols import on_gpu
from unmask.inputs.edits import KEPT, REMOVED, REPLACED, Edits
from unmask.workflows.counterfactuals.candidates import Domain, Space
from unmask.workflows.counterfactuals.result import Change


class PartEdits:
    def __init__(self, model: Model, edits: Edits, max_changes: int | None) -> None:
        self._edits = edits
        self.parts, self.notes, self.original = edits.parts, edits.notes, edits.original()
        domains = []
        for cost, replacements in zip(edits.costs, edits.replacements, strict=True):
            states = np.arange(REPLACED + len(replacements))
            domains.append(Domain(cost * (states != KEPT), states[REMOVED:]))
        self.space = Space(domains, edits.build, self.parts.most_at_once(on_gpu(model)), max_changes, 0.0)
        if edits.form == "text":  # different edits of a repeated word can leave the same words
            self.space.identity = lambda state: tuple(edits.build(state[None])[0].split())

    def final(self, states: np.ndarray) -> Any:
        """These edited inputs exactly as the user will get them."""
        return self._edits.build_final(states)

    def options(self, states: np.ndarray, trends: np.ndarray) -> list[dict[str, Any]]:
        return list(map(self._option, states))

    def _option(self, state: np.ndarray) -> dict[str, Any]:
        """The fields of the Option for one edited input."""
        changes = []
        for part in np.flatnonzero(state != KEPT).tolist():
            label = self.parts.labels[part]
            after = None if state[part] == REMOVED else self._edits.replacements[part][state[part] - REPLACED]
            changes.append(Change(label, label, after, float(self._edits.costs[part]), part))
        return {"changes": changes, **self._edits.edited_fields(state)}

    def describe(self) -> dict[str, Any]:
        """The fields of Counterfactuals that describe the untouched input."""
        fields = {"form": self._edits.form, "unit": self.parts.unit, "removal": self.parts.removal}
        return fields | self._edits.original_fields()
