"""Many prompts at once: pairing them with their answers, and the base of results that average over them."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from unmask.core import progress
from unmask.core.errors import InputError
from unmask.core.result import Result
from unmask.llm.internals.target_token import DROP_THE_SPACE
from unmask.numerics.intervals import student_interval
from unmask.report.blocks import Bar, Table, Verdict
from unmask.report.tokens import prompt_ending
from unmask.report.words import count

T = TypeVar("T")
_MOST_ROWS = 200
INTERVALS = "Means over the prompts, with 95% intervals."


def is_prompt_set(given: Any) -> bool:
    """Whether it lists prompts or answers. A list of messages is one prompt."""
    listed = hasattr(given, "__getitem__") and hasattr(given, "__len__") and getattr(given, "ndim", 1) == 1
    if not listed or isinstance(given, str | bytes | Mapping):
        return False
    return len(given) > 0 and not any(isinstance(item, Mapping) for item in given)


def prepare_each(prepare: Callable[..., T], prompts: Any, **others: Any) -> list[T]:
    """Call `prepare` with each prompt and its share of `others`, each of which is one for all or a list."""
    if len(prompts) < 2:
        raise InputError("A mean needs at least two prompts. Add more, or pass the one prompt itself.")
    columns = [list(given) if is_prompt_set(given) else [given] * len(prompts) for given in others.values()]
    for name, column in zip(others, columns, strict=True):
        if len(column) != len(prompts):
            raise InputError(
                f"There are {len(prompts):,} prompts, but {name} lists {len(column):,}. Give one for each, or one "
                "text for all."
            )
        if len({item is None for item in column}) > 1:
            raise InputError(f"Only some prompts have their {name}. Give it for all or for none.")
    prepared = []
    for number, case in enumerate(zip(prompts, *columns, strict=True)):
        with _naming(number, case[0]):
            prepared.append(prepare(*case))
    return prepared


@contextmanager
def _naming(number: int, prompt: Any) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        ending = f", {prompt[-50:]!r}" if isinstance(prompt, str) else ""
        raise InputError(f"Prompt {number} (from 0){ending}: {error}") from error


def run_each(run: Callable[..., T], cases: Sequence[tuple[Any, ...]]) -> tuple[T, ...]:
    """Progress is counted in prompts."""
    results: list[T] = []
    for case in cases:
        progress.report("Running the prompts", len(results), len(cases))
        with progress.listening(None):
            results.append(run(*case))
    return tuple(results)


@dataclass(frozen=True, eq=False, repr=False)
class PromptSet(Result):
    """`items` holds each prompt's own result. A subclass has an attribute for each mean."""

    items: tuple[Any, ...]
    #: On how their file was read.
    notes: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self._repeats) < 2:
            raise InputError("A mean needs at least two prompts that differ. Add more, or pass the one prompt itself.")

    def _prompt_of(self, item: Any) -> Hashable:
        return item.prompt

    @property
    def _repeats(self) -> list[list[int]]:
        """The positions in `items` of each distinct prompt."""
        places: dict[Hashable, list[int]] = {}
        for place, item in enumerate(self.items):
            places.setdefault(self._prompt_of(item), []).append(place)
        return list(places.values())

    def _per_prompt(self, values: np.ndarray) -> np.ndarray:
        """From a row for each item to one for each distinct prompt: a repeat is no independent evidence."""
        return np.array([values[places].mean(0) for places in self._repeats])

    def samples(self, name: str) -> np.ndarray:
        """(distinct prompts, ...): the values that the attribute `name` is the mean of."""
        if not isinstance(getattr(type(self), name, None), Mean):
            names = [key for key, value in vars(type(self)).items() if isinstance(value, Mean)]
            raise InputError(f"{type(self).__name__} has the means {', '.join(names)}, and no {name!r}.")
        return self._per_prompt(getattr(type(self), name).samples(self.items))

    def interval(self, name: str) -> np.ndarray:
        """(2, ...): the ends of the 95% interval of the mean `name`."""
        return np.clip(student_interval(self.samples(name)), *getattr(type(self), name).limits)

    def _prompt_table(self, header: tuple[str, ...], row: Callable[[Any], tuple[str, ...]]) -> Table:
        rows = tuple((prompt_ending(prompt), *rest) for prompt, *rest in map(row, self.items[:_MOST_ROWS]))
        caption = f"The first {_MOST_ROWS} of {len(self.items):,}." if len(self.items) > _MOST_ROWS else ""
        return Table(rows, ("prompt", *header), title="Each prompt", caption=caption, audience="expert")

    @property
    def _versus(self) -> str:
        versus = {item.aim.versus for item in self.items}
        if len(versus) == 1:
            return versus.pop()
        return f"the answers over {'the average token' if self.items[0].aim.foil is None else 'their foils'}"

    @property
    def _answers_begun(self) -> str:
        """A sentence to append if the model has read the start of some answers, and otherwise nothing."""
        if not (begun := sum(item.aim.place > 0 for item in self.items)):
            return ""
        return f" For {begun:,} of {len(self.items):,}, this is of a later token, with the answer's start given."

    def _notes(self, *notes: str) -> tuple[str, ...]:
        notes += ("The intervals treat the prompts as a random sample. They say nothing of prompts of another kind.",)
        total = len(self.items)
        if (distinct := len(self._repeats)) < total:
            notes += (f"Of the {total:,} prompts, {distinct:,} are distinct. Repeats are averaged, and count once.",)
        if longer := sum(max(item.aim.length, item.aim.foil_length) > 1 for item in self.items):
            notes += (f"Answers or foils of several tokens are followed at one token only: {longer:,} of {total:,}.",)
        if spaced := sum(item.aim.after_space for item in self.items):
            notes += (f"Prompts that end in a space: {spaced:,} of {total:,}. {DROP_THE_SPACE}",)
        return (*notes, *self.notes)


class Mean:
    """An attribute of a `PromptSet`: the mean of its items' field of that name, or of `read(item)`."""

    def __init__(
        self, read: Callable[[Any], Any] | None = None, limits: tuple[float, float] = (-np.inf, np.inf)
    ) -> None:
        self._read, self.limits = read, limits

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: PromptSet | None, owner: type) -> Any:
        return self if result is None else result.samples(self._name).mean(0)

    def samples(self, items: Sequence[Any]) -> np.ndarray:
        return np.array([self._read(item) if self._read else getattr(item, self._name) for item in items], dtype=float)


class MeanFromEnd(Mean):
    """The mean of a field whose last axis is the positions: aligned at the end, for as many as all prompts have."""

    def samples(self, items: Sequence[Any]) -> np.ndarray:
        arrays = [getattr(item, self._name) for item in items]
        shortest = min(array.shape[-1] for array in arrays)
        return np.array([array[..., -shortest:] for array in arrays])


def mean_bars(names: Sequence[str], samples: np.ndarray, text: Callable[[float], str]) -> list[Bar]:
    """A bar for each column of (prompts, names) samples; hollow if its interval holds zero."""
    return [
        Bar(name, mean, text(mean), interval=(low, high), muted=low <= 0 <= high)
        for name, mean, low, high in zip(
            names, samples.mean(0).tolist(), *student_interval(samples).tolist(), strict=True
        )
    ]


def top_head_verdict(samples: np.ndarray) -> Verdict:
    """Whether the largest mean of (prompts, layers, heads) is above zero, allowing for its choice among all heads."""
    flat = samples.reshape(len(samples), -1)
    top = flat[:, flat.mean(0).argmax()]
    helps = f"The head with the largest mean helps in {(top > 0).sum():,} of {count(len(top), 'prompt')}."
    among = f"for the best of {count(flat.shape[1], 'head')}"
    if student_interval(top, 0.05 / flat.shape[1])[0] > 0:
        return Verdict("good", "It holds across the prompts", f"{helps} That is more than chance gives {among}.")
    return Verdict("caution", "It may be chance", f"{helps} That is too little evidence {among}. Add prompts.")
