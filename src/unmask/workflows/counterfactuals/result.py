"""The result of searching for changes that would change a model's answer."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from unmask.core.cutoff import Cutoff
from unmask.core.fields import Raster, Record
from unmask.core.model import Label
from unmask.core.result import Result, data_frame

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = "option", "part", "before", "after", "distance", "answer", "value", "derived"


@dataclass(frozen=True)
class Change(Record):
    part: str
    #: None is a missing value before, and a removal after.
    before: Label | None
    after: Label | None
    distance: float
    #: Which word or region this is.
    place: int | None = None
    #: Whether the column only follows the changes to those that it is computed from.
    derived: bool = False
    #: Whether the number moves in the direction that, over real rows, works against the wanted answer.
    against_trend: bool = False


@dataclass(frozen=True, eq=False)
class Option(Record):
    """A changed input, and what the real model said about it."""

    #: The class and its probability, or None and the predicted quantity.
    answer: Label | None
    value: float | None
    distance: float
    #: Whether undoing any one change was tried, and loses the answer.
    needed: bool
    changes: tuple[Change, ...]
    #: Whether a row lies about as close to the data as real rows do.
    typical: bool = True
    cells: tuple[Label | None, ...] = ()
    text: str | None = None
    #: An image after preprocessing, and before it with its EXIF orientation.
    picture: Raster | None = None
    array: np.ndarray | None = None
    photo: Raster | None = None
    orientation: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Counterfactuals(Result):
    form: Literal["table", "text", "image", "array"]
    model: str
    unit: str
    #: The model's answer to the untouched input, as in an Option.
    answer: Label | None
    value: float | None
    #: The wanted class (None for any other), or the wanted range (None for an open end).
    target: Label | None
    span: tuple[float | None, float | None] | None
    confidence: float | None
    options: tuple[Option, ...]
    #: Where nothing was found, the input that came closest to the wanted answer.
    miss: Option | None
    #: How it was proved that the first option is the nearest, or that there is none. Else why it was not.
    proof: str
    obstacle: str
    routes: tuple[str, ...]
    calls: int
    budget: int
    seed: int
    notes: tuple[str, ...] = ()
    #: Whether smaller changes were passed over because they lie far from the data. Only saved results say so.
    kept_typical: bool = False
    #: For a table: each column's name and dtype, the categoricals' dtypes by position, and for each part its name,
    #: allowed values, MAD and cost.
    columns: tuple[tuple[Label, str], ...] = ()
    levels: dict[str, Any] = field(default_factory=dict)
    allowed: tuple[tuple[str, str, float | None, float], ...] = ()
    removal: str = ""
    text: str | None = None
    spans: tuple[tuple[int, int], ...] = ()
    picture: Raster | None = None
    regions: Raster | None = None
    #: For a row whose index the model reads: each level's name, dtype and value.
    index: tuple[tuple[Label | None, str, Label | None], ...] = ()
    #: The parts of a row that could not change.
    fixed: tuple[str, ...] | None = None
    cutoff: Cutoff | None = None
    #: How far past the line every option is, at least: as a probability, or else in the units of the model's output.
    margin: float = 0.0
    #: Whether the options clear the margin, survive a small change and follow the trends. None if that was not sought.
    robust: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fixed is None:  # files from version 0.1 say it only in words
            fixed = (part for part, values, _, _ in self.allowed if values.partition(",")[0] == "fixed")
            object.__setattr__(self, "fixed", tuple(fixed))
        self._require(bool(self.options) != (self.miss is not None), "it holds either options or the nearest miss")
        self._require(all(option.changes for option in self.options), "each option must change something")
        for option in self.options or filter(None, [self.miss]):
            held = {"table": option.cells, "text": option.text, "image": option.picture, "array": option.array}[
                self.form
            ]
            self._require(
                held is not None and len(option.cells) == len(self.columns), "each option must hold its input"
            )
            if self.form == "text":
                placed = all(change.place in range(len(self.spans)) for change in option.changes)
                self._require(placed and self.text is not None, "each change must lie in the text")
        if self.form == "image":
            fits = (
                self.picture is not None and self.regions is not None and self.picture.shape[:2] == self.regions.shape
            )
            self._require(fits, "the regions must cover the picture")

    @property
    def found(self) -> bool:
        return bool(self.options)

    @property
    def proved(self) -> bool:
        """Whether no allowed input is nearer than the first option; or, if none was found, that none exists."""
        return bool(self.proof)

    @property
    def distances(self) -> np.ndarray:
        return np.array([option.distance for option in self.options])

    @property
    def inputs(self) -> Any:
        """The changed inputs: a DataFrame for a table, else a list of texts, PIL images or arrays."""
        return self._inputs(self.options)

    @property
    def nearest_miss(self) -> Any:
        """As `inputs`, with the one input that came closest; None if an answer was found."""
        return None if self.miss is None else self._inputs((self.miss,))

    def _inputs(self, options: tuple[Option, ...]) -> Any:
        import pandas as pd

        from unmask.inputs.image.loading import photo_from_pixels

        if self.form == "image":
            return [
                photo_from_pixels(np.asarray(o.picture if o.photo is None else o.photo), o.orientation) for o in options
            ]
        if self.form != "table":
            return [option.text if self.form == "text" else np.array(option.array) for option in options]
        columns = {}
        for place, (name, dtype) in enumerate(self.columns):
            kind: Any = pd.CategoricalDtype(**self.levels[str(place)]) if str(place) in self.levels else dtype
            columns[name] = pd.Series([option.cells[place] for option in options], dtype=object).astype(kind)
        frame = pd.DataFrame(columns)
        levels = [
            pd.Series([cell] * len(frame), dtype=object, name=name).astype(cast(Any, dtype))
            for name, dtype, cell in self.index
        ]
        return frame.set_index(levels) if levels else frame

    def records(self) -> list[tuple[Any, ...]]:
        """The rows of `to_frame`."""
        return [
            (number, c.part, c.before, c.after, c.distance, option.answer, option.value, c.derived)
            for number, option in enumerate(self.options)
            for c in option.changes
        ]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each change in each option."""
        return data_frame(self.records(), columns=list(COLUMNS), dtype=object).infer_objects()

    def __repr__(self) -> str:
        return f"<Counterfactuals: {len(self.options) or 'none'} found{', proved' if self.proved else ''}>"
