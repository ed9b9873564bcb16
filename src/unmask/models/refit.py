"""Tell whether an estimator or booster was fitted again since it was wrapped."""

from typing import Any

from unmask.core.model import Model

_SET_BY_TRANSFORM = "_transformers_feature_names_out"  # anew in each call of a ColumnTransformer that gives frames


class Snapshot:
    """What `wrap` was given, and the objects that its attributes held then. Fitting replaces or extends those."""

    def __init__(self, model: Any, options: dict[str, Any]) -> None:
        self.model, self.options, self._state = model, options, _state(model)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps no identities, so it only records whether the model had changed."""
        return {"model": self.model, "options": self.options, "changed": self.changed()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.model, self.options = state["model"], state["options"]
        self._state = [] if state["changed"] else _state(self.model)

    def changed(self) -> bool:
        state = _state(self.model)
        return len(state) != len(self._state) or not all(map(_same, state, self._state))


def attach_snapshot(handle: Model, model: Any, options: dict[str, Any]) -> None:
    vars(handle)["_snapshot"] = Snapshot(model, options) if _state(model) else None


def snapshot_of(handle: Any) -> Snapshot | None:
    return vars(handle).get("_snapshot") if isinstance(handle, Model) else None


def _same(now: object, then: object) -> bool:
    return now is then or (type(now) is type(then) is int and now == then)


def _state(model: Any) -> list[object]:
    if isinstance(model, Model):
        return _state(snapshot.model) if (snapshot := snapshot_of(model)) else []
    if isinstance(model, tuple | list):
        return [item for member in model for item in _state(member)]
    model = getattr(model, "__self__", model)
    for method in ("num_boosted_rounds", "current_iteration"):  # a native booster trains on in place
        if hasattr(model, method):
            return [getattr(model, method)()]
    if not hasattr(model, "get_params") or isinstance(model, type):
        return []
    attributes = [value for name, value in getattr(model, "__dict__", {}).items() if name != _SET_BY_TRANSFORM]
    lengths = [len(value) for value in attributes if isinstance(value, list)]
    return [*attributes, *lengths, *_state([step for _, step in vars(model).get("steps", ())])]
