"""A binary classifier's cut-off, as results keep it and pages word it."""

from dataclasses import dataclass

from unmask.core.errors import InputError
from unmask.core.fields import Record
from unmask.core.model import Label
from unmask.report import words

#: Nearer to the threshold than this, rounding and the model's rule for ties decide, so the model is asked.
TIE = 1e-6


@dataclass(frozen=True)
class Cutoff(Record):
    """`threshold` is on the probability of `labels[1]`. Pages show it on that of `labels[positive]`."""

    threshold: float
    labels: tuple[Label, ...]
    positive: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.labels) != 2 or self.positive not in (0, 1):
            raise InputError("A cut-off lies between two classes, and is shown on one of them.")

    @property
    def label(self) -> Label:
        """The class whose probability pages show."""
        return self.labels[self.positive]

    @property
    def value(self) -> float:
        """The cut-off on the probability of `label`."""
        return self.on(self.label)

    def on(self, label: Label | None) -> float:
        """The cut-off on the probability of either class."""
        return self.threshold if label == self.labels[1] else round(1 - self.threshold, 15)

    def other(self, label: Label | None) -> Label:
        return self.labels[0] if label == self.labels[1] else self.labels[1]

    def shown(self, probability: float, of: Label | None) -> float:
        """The probability of `label`, from that of the class `of`."""
        return probability if of == self.label else 1 - probability

    def percents(self, probability: float) -> tuple[str, str]:
        """A probability of `label` and the cut-off, with the digits that it takes to tell them apart."""
        fewest = next((places for places in range(1, 7) if self.value * 10 ** (places + 1) >= 1), 7)
        for places in range(fewest, 8):
            given, cutoff = (f"{100 * p:.{places}f}".rstrip("0").rstrip(".") + "%" for p in (probability, self.value))
            if given != cutoff and given in ("0%", "100%") and places == 1:
                return words.percent(probability), cutoff
            if given != cutoff:
                return given, cutoff
        return (self.percent,) * 2

    @property
    def percent(self) -> str:
        return f"{float(f'{100 * self.value:.4g}'):g}%"

    def against(self, probability: float) -> str:
        """For a probability of `label`: "21.5%, over the cut-off of 20%"."""
        given, cutoff = self.percents(probability)
        side = "at" if given == cutoff else "over" if probability > self.value else "under"
        return f"{given}, {side} the cut-off of {cutoff}"

    def sentence(self, probability: float, subject: str = "Its probability") -> str:
        """For a probability of `label`: "Its probability of “risk” is 21.5%, over the cut-off of 20%."."""
        return f"{subject} of {words.class_name(self.label)} is {self.against(probability)}."

    def rule(self) -> str:
        """The cut-off in a sentence, for a page about many inputs."""
        label = words.class_name(self.label)
        return f"The model answers {label} where its probability of {label} passes the cut-off of {self.percent}."
