"""Prepare a model once, then explain its rows quickly."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.arguments import seed_of
from unmask.core.attribution import Method
from unmask.core.errors import InputError, ModelError, UnmaskError
from unmask.core.model import Label, Model
from unmask.core.parts import NEEDS_BACKGROUND
from unmask.core.structure import StructureError
from unmask.inputs.kinds import kind_of_many
from unmask.inputs.table.matching import has_names
from unmask.methods.registry import candidates
from unmask.models.refit import Snapshot
from unmask.models.wrap import with_shared_foil, wrap, wrap_for
from unmask.workflows.explain.api import explain
from unmask.workflows.explain.result import Explanation
from unmask.workflows.explain_many.job import Job
from unmask.workflows.explainer.prepared import Prepared
from unmask.workflows.explainer.quick import QuickPath, quick_path


class Explainer:
    """A model and its background, prepared and verified once. It pickles, and threads may share it.

    The arguments are as for `explain`. The background is copied. The model is not: if it is refitted, or otherwise
    changes its answers, the Explainer raises a ModelError.
    """

    def __init__(
        self,
        model: Any,
        background: Any = None,
        target: Label | None = None,
        method: str | Method = "auto",
        scale: str = "auto",
        parts: Any = None,
        budget: int | None = None,
        exclude: Iterable[str] = (),
        seed: int = 0,
        check: bool = True,
        foil: Any = None,
    ) -> None:
        exclude = (exclude,) if isinstance(exclude, str) else tuple(exclude)
        options = {"target": target, "method": method, "scale": scale, "parts": deepcopy(parts), "budget": budget}
        options |= {"exclude": exclude, "seed": seed_of(seed), "check": check}
        self.__setstate__(
            {"_model": with_shared_foil(model, foil, target), "_background": deepcopy(background), "_options": options}
        )
        if background is not None and self._are_rows(_first_row(background)):
            self._current()
        elif background is None and self._model.schema:
            with suppress(UnmaskError):  # the first real row will serve, or show what is wrong
                self._current()

    def __getstate__(self) -> dict[str, Any]:
        """Only the arguments: a copy verifies itself again, against the libraries of the process that it lands in."""
        self._require_unchanged()
        return {name: getattr(self, name) for name in ("_model", "_background", "_options")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._model: Model = state["_model"]
        self._background: Any = state["_background"]
        self._options: dict[str, Any] = state["_options"]
        self._lock = threading.RLock()
        self._prepared: Prepared | None = None
        self._quick: QuickPath | None = None
        self._snapshot = Snapshot(self._model, {})

    def __repr__(self) -> str:
        return f"Explainer({self._model.name})"

    def __call__(self, x: Any, check: bool | None = None) -> Explanation:
        """What `explain` gives for one input. `check=False` skips the check."""
        self._require_unchanged()
        options = self._options if check is None else self._options | {"check": check}
        return explain(self._model, x, self._background, **options)

    def values(self, rows: Any) -> np.ndarray:
        """(rows, parts): the values that `explain_many` gives, for one row or many of a table."""
        if (quick := self._quick) is None or self._snapshot.changed():
            return self._verified_values(rows)
        return quick.values(rows, self._verified_values)

    def _verified_values(self, rows: Any) -> np.ndarray:
        """The general path: match the rows as `explain` does, and compare each one's total with the model."""
        if not self._are_rows(rows):
            raise InputError(
                "`values` takes the rows of a table. For other inputs, call the Explainer on each, or use explain_many."
            )
        prepared = self._current(rows)
        with (model := wrap_for(prepared.model, rows)).session():
            prepared.watch()
            matched = prepared.match(rows, model)
            if prepared.solves(matched):
                try:
                    return prepared.solve(matched.frame)
                except StructureError as reason:
                    self._quick = None
                    prepared.require_same(prepared.model)
                    if self._background is None:
                        raise ModelError(f"{model.name} needs a background for these rows, as {reason}.") from None
            return prepared.ask(matched, model)

    @property
    def compiled(self) -> bool:
        """Whether plain rows take the quick path, which calls neither pandas nor the model."""
        self._current()
        return self._quick is not None and self._quick.trusted

    @property
    def parts(self) -> tuple[str, ...]:
        """The names of the columns of `values`."""
        return self._current().parts

    @property
    def target(self) -> Label | None:
        """The class or output that `values` explains. None for a lone output, and for each row's predicted class."""
        return self._current().target

    @property
    def scale(self) -> str:
        return self._current().answer.readout.scale

    @property
    def base(self) -> float | dict[Label, float]:
        """What a row's values add to. Where each row's predicted class is explained, a number for each class."""
        prepared = self._current()
        with prepared.model.session():
            bases = prepared.bases()
        return bases[0] if len(bases) == 1 else dict(zip(prepared.answer.labels, bases, strict=True))

    def _are_rows(self, rows: Any) -> bool:
        if self._model.input_kind or self._model.schema:
            return not self._model.input_kind
        return _is_one_row(rows) or np.ndim(rows) == 2 or kind_of_many(self._model, rows, self._background)[1] is None

    def _require_unchanged(self) -> None:
        """After a change that leaves its answers as they were, the model is only read again."""
        if not self._snapshot.changed():
            return
        with self._lock:
            with (model := wrap(self._model)).session():
                if self._prepared is not None:
                    self._prepared.require_same(model)
            self._prepared = self._quick = None
            self._snapshot = Snapshot(self._model, {})

    def _current(self, rows: Any = None) -> Prepared:
        """Without a background, a row is made up from the schema, so that the parts do not depend on the first call."""
        self._require_unchanged()
        with self._lock:
            if self._prepared is not None:
                return self._prepared
            if self._background is not None:
                return self._prepare(_first_row(self._background))
            if (schema := self._model.schema) is None:
                raise InputError(NEEDS_BACKGROUND)
            try:
                return self._prepare(pd.DataFrame([{c.name: (c.categories or (1.0,))[0] for c in schema.columns}]))
            except UnmaskError:
                if rows is None:
                    raise
            return self._prepare(_first_row(rows))

    def _prepare(self, example: Any) -> Prepared:
        options = self._options
        with (model := wrap_for(self._model, example, many=False)).session():
            methods = candidates(options["method"], options["exclude"], model)
            job = Job(model, methods, *(options[name] for name in ("target", "scale", "budget", "seed", "check")))
            prepared = Prepared(job, example, self._background, options["parts"])
            self._prepared, self._quick = prepared, quick_path(prepared)
        return prepared


def _is_one_row(rows: Any) -> bool:
    return has_names(rows) or (np.ndim(rows) == 1 and not any(isinstance(c, str) or has_names(c) for c in rows[:1]))


def _first_row(rows: Any) -> Any:
    if isinstance(rows, Mapping):
        return {name: cells[:1] if np.ndim(cells) else cells for name, cells in rows.items()}
    if isinstance(rows, list | tuple):
        return rows[:1] if rows and (has_names(rows[0]) or np.ndim(rows[0])) else rows
    if hasattr(rows, "tocsr"):
        return rows.reshape(-1, rows.shape[-1]).tocsr()[:1]
    records = isinstance(rows, np.ndarray) and rows.dtype.names
    return rows[:1] if records or len(getattr(rows, "shape", ())) > 1 else rows
