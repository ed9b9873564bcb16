"""How a model that is named on the command line is loaded."""

from dataclasses import dataclass
from typing import Any

from unmask.core.errors import InputError


@dataclass(frozen=True)
class LoadOptions:
    #: Class names, with commas between them.
    labels: str | None = None
    output_kind: Any = None
    allow_unseen: bool = False
    #: A probability, or `CLASS=probability`.
    threshold: str | None = None
    offset: str | None = None
    exposure: str | None = None
    missing: float | None = None
    trust_pickle: bool = False
    trust_remote_code: bool = False

    def wrap(self, model: Any) -> Any:
        from unmask.models.wrap import wrap

        labels = [label.strip() for label in self.labels.split(",")] if self.labels else None
        handle = wrap(
            model,
            labels,
            self.output_kind,
            self.allow_unseen,
            self.trust_pickle,
            self.trust_remote_code,
            None if self.threshold is None else _parse_threshold(self.threshold),
            self.offset,
            self.exposure,
            self.missing,
        )
        handle.from_file = True
        return handle


def _parse_threshold(text: str) -> float | dict[str, float]:
    label, named, number = text.rpartition("=")
    try:
        return {label: float(number)} if named else float(number)
    except ValueError:
        raise InputError(f"A threshold is a probability, such as 0.2, or bad=0.2 for a class, not {text!r}.") from None
