"""Labelled examples in a fixed order, read a batch at a time however they are stored."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.inputs.array.conversion import as_numpy
from unmask.inputs.image.loading import is_image
from unmask.inputs.labels import refuse_reordered_index
from unmask.inputs.sequences import only_column
from unmask.inputs.table.matching import as_frame, has_names
from unmask.inputs.text.validation import refuse_blanks, refuse_pair
from unmask.workflows.influence.batches import (
    IGNORED,
    LABEL_KEYS,
    Batch,
    count,
    is_image_source,
    rows_of,
    split_item,
    stack,
)

_BATCH = 256


class Examples:
    """A pair (inputs, labels), inputs alone, a Dataset or a DataLoader. A loader gives its data set's own order."""

    def __init__(self, source: Any, what: str, model: Model, seed: int = 0) -> None:
        self.what, self.whole, self._collate = what, None, None
        self._rows: list[int] | None = None
        self._batched, self._order = False, b""
        self._seed = seed if model.is_network else None
        if isinstance(source, Iterator):
            raise InputError(
                f"The {what} data is read several times, so a generator will not do. Pass a list or Dataset."
            )
        if isinstance(source, Mapping) and "input_ids" in source:
            source = _tokenised(source)
        if hasattr(source, "collate_fn") and hasattr(source, "dataset"):
            self._from_loader(source)
        elif isinstance(source, str | pd.Series) or is_image(source) or hasattr(source, "detach"):
            self.whole = self._in_memory(source, None, model)
        elif isinstance(source, tuple | list) and len(source) == 2 and _is_pair(source):
            self.whole = self._in_memory(source[0], source[1], model)
        elif isinstance(source, Mapping | pd.DataFrame | np.ndarray) or hasattr(source, "toarray"):
            self.whole = self._in_memory(source, None, model)
        elif model.schema and isinstance(source, list) and any(isinstance(item, Mapping) for item in source[:1]):
            rows = pd.DataFrame(source)
            key = next((key for key in LABEL_KEYS if key in rows and key not in model.schema.names), None)
            self.whole = self._in_memory(rows.drop(columns=key or []), rows.get(key), model)
        elif isinstance(source, Iterable) or hasattr(source, "__getitem__"):
            self._dataset = source
            if not _is_stream(source) and hasattr(source, "__getitem__") and hasattr(source, "__len__"):
                self._rows = list(range(len(source)))
        else:
            raise InputError(f"Pass the {what} data as (inputs, labels), a Dataset or a DataLoader.")
        #: None until a stream has been read through.
        self.size = count(self.whole.inputs) if self.whole else None if self._rows is None else len(self._rows)
        if self.size == 0:
            raise InputError(f"The {what} data is empty.")

    def _from_loader(self, loader: Any) -> None:
        self._dataset, self._batched = loader.dataset, loader.batch_sampler is None
        plain = getattr(loader.collate_fn, "__name__", "") in ("default_collate", "default_convert")
        self._collate = None if plain else loader.collate_fn
        if self._batched or _is_stream(loader.dataset):
            return
        if len(getattr(loader.sampler, "indices", loader.dataset)) != len(loader.dataset):
            raise InputError(
                "This DataLoader samples a part of its data set. Pass torch.utils.data.Subset of that part."
            )
        self._rows = list(range(len(loader.dataset)))

    def _in_memory(self, inputs: Any, labels: Any, model: Model) -> Batch:
        if getattr(inputs, "ndim", 0) > 1 or not model.schema:
            refuse_reordered_index(labels, inputs, f"{self.what} labels")
        if labels is not None:
            labels = np.atleast_1d(np.array(labels, object) if _holds_text(labels) else as_numpy(labels))
        inputs = self._as_batch(inputs, labels, model)
        if labels is None:
            return Batch(inputs, None)
        if len(labels) == 1 and getattr(inputs, "ndim", 2) != 2 and (inputs.ndim == 1 or count(inputs) > 1):
            inputs = inputs[None]  # one input without a batch axis
        if len(labels) != count(inputs):
            raise InputError(f"The {self.what} data has {count(inputs):,} inputs, but {len(labels):,} labels.")
        return Batch(inputs, labels)

    def _as_batch(self, inputs: Any, labels: Any, model: Model) -> Any:
        """The inputs as a list, frame, array, tensor, CSR matrix or mapping of these."""
        what = f"The {self.what} data"
        if isinstance(inputs, str) or is_image_source(model, inputs):
            return [inputs]
        if model.input_kind in ("text", "image"):
            if isinstance(inputs, pd.DataFrame):
                refuse_pair(next(iter(inputs.head(1).to_dict("records")), None), "influence")
                inputs = only_column(model, inputs)
            inputs = inputs if isinstance(inputs, Mapping) or hasattr(inputs, "detach") else list(inputs)
            if model.input_kind == "text" and isinstance(inputs, list) and inputs:
                refuse_pair(inputs[0], "influence")
                refuse_blanks(inputs, f"{what}'s input", empty=False)
            return inputs
        if isinstance(inputs, pd.Series):
            is_column = labels is not None and len(inputs) == len(labels) > 1
            return inputs.tolist() if is_column else as_frame(inputs, what)[0]
        if hasattr(inputs, "to_pandas") or (model.schema and isinstance(inputs, Mapping)):
            return as_frame(inputs, what)[0]
        if isinstance(inputs, list | tuple) and inputs:
            are_rows = has_names(inputs[0]) and (model.schema or isinstance(inputs[0], pd.Series))
            return as_frame(inputs, what)[0] if are_rows else stack(list(inputs))
        return inputs.tocsr() if hasattr(inputs, "tocsr") else inputs

    def _collate_items(self, items: list[Any]) -> Batch:
        if self._collate and not self._batched:
            return split_item(self._collate(items))
        inputs, labels = zip(*map(split_item, items), strict=True)
        return Batch(stack(list(inputs)), None if labels[0] is None else stack(list(labels), IGNORED))

    def _items(self) -> Iterator[Any]:
        for item in self._dataset:
            if not self._batched:
                yield item
                continue
            inputs, labels = split_item(self._collate(item) if self._collate else item)
            for row in range(count(inputs)):
                example = (
                    {name: values[row] for name, values in inputs.items()}
                    if isinstance(inputs, Mapping)
                    else inputs[row]
                )
                yield example, None if labels is None else labels[row]

    def _seeded(self) -> AbstractContextManager[object]:
        """The context of one pass, in which a data set that draws torch's random numbers draws the same ones."""
        if self.whole or self._seed is None:
            return nullcontext()
        from unmask.models.torch.randomness import RandomnessInterceptor

        return RandomnessInterceptor(self._seed)

    def batches(self, size: int) -> Iterator[Batch]:
        seeded, batches = self._seeded(), self._batches(size)
        while True:
            with seeded:
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    def _batches(self, size: int) -> Iterator[Batch]:
        if self.whole or self._rows is not None:
            for start in range(0, self.size or 0, size):
                yield self.take(np.arange(start, min(start + size, self.size or 0)))
            return
        items, seen, order = self._items(), 0, hashlib.sha256()
        while chunk := list(islice(items, size)):
            seen += len(chunk)
            for item in chunk:
                order.update(_to_bytes(item))
            yield self._collate_items(chunk)
        if not seen or self._order not in (b"", order.digest()):
            raise InputError(
                f"The {self.what} data is empty, or changes from one pass to the next, so a score would belong to "
                "no example. Turn off its shuffling and augmentation."
            )
        self.size, self._order = seen, order.digest()

    def first(self, size: int = _BATCH) -> Batch:
        return next(self.batches(size))

    def all(self) -> Batch:
        return self.whole or self.first(2**40)

    def take(self, rows: Any) -> Batch:
        if self.whole:
            return Batch(rows_of(self.whole.inputs, rows), rows_of(self.whole.labels, rows))
        return self._collate_items([self._dataset[int(row)] for row in rows])

    def singles(self, rows: Iterable[int]) -> dict[int, Batch]:
        if self.whole or self._rows is not None:
            with self._seeded():
                return {row: self.take([row]) for row in rows}
        wanted = set(rows)
        return {row: batch for row, batch in enumerate(self.batches(1)) if row in wanted}

    def digest(self) -> str:
        """A hash of the examples, without a Dataset's labelled arrays and pictures, which may be augmented."""
        hasher = hashlib.sha256()
        for inputs, labels in self.batches(_BATCH):
            texts = "input_ids" in inputs if isinstance(inputs, Mapping) else _holds_text(inputs)
            hasher.update(_to_bytes((labels, inputs if self.whole or labels is None or texts else None)))
        return hasher.hexdigest()


def _is_stream(dataset: Any) -> bool:
    return any(kind.__name__ == "IterableDataset" for kind in type(dataset).__mro__)


def _to_bytes(item: Any) -> bytes:
    if isinstance(item, Mapping | tuple | list):
        return b"|".join(map(_to_bytes, item.values() if isinstance(item, Mapping) else item))
    if hasattr(item, "tocsr"):
        return _to_bytes((item.data, item.indices))
    if hasattr(item, "shape") or isinstance(item, Image.Image):
        array = as_numpy(item)
        return ascii(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return ascii(item).encode()


def _tokenised(source: Mapping[str, Any]) -> list[Any]:
    """A tokenizer's output, for one text or for many, as items. It may hold their labels."""
    if count(source["input_ids"]) and not np.ndim(source["input_ids"][0]):
        return [source]
    return [{name: values[row] for name, values in source.items()} for row in range(count(source["input_ids"]))]


def _holds_text(labels: Any) -> bool:
    return isinstance(labels, list | tuple) and any(isinstance(item, str) for item in labels[:1])


def _is_pair(source: Any) -> bool:
    """Whether two items are (inputs, labels), and not two examples."""
    if isinstance(source, tuple):
        return True
    return not (isinstance(source[0], str | tuple | Mapping) or is_image(source[0]))
