"""Make a record's fields what their annotations say, and frozen. The same code validates a loaded file."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NewType, NoReturn, Union, get_args, get_origin, get_type_hints

import numpy as np

from unmask.core.errors import InputError
from unmask.core.index import RowIndex

Converter = Callable[[Any], Any]
#: An array of pixels. It keeps its narrow type, and is saved compressed.
Raster = NewType("Raster", np.ndarray)
RASTER_TYPES = ("uint8", "uint16", "float32")
_DEEPEST = 32


class FrozenDict(dict[str, Any]):
    """A dict that cannot change. Unlike a mapping proxy, it can be pickled and dumped as JSON."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A result cannot be changed. Take a copy with dict(...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


class _Seal:
    """Lends an array's memory for reading. An array made from it cannot be made writeable again."""

    def __init__(self, array: np.ndarray) -> None:
        self._owner = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, True)}


def seal(array: np.ndarray) -> np.ndarray:
    """Make an array read-only for good, so that a record takes it without a copy. Nothing else may write to it."""
    array.flags.writeable = False
    return np.asarray(_Seal(array))


class Record:
    """The base of a frozen dataclass whose fields are converted and validated on creation."""

    def __post_init__(self) -> None:
        freeze(self)


def freeze(record: Any) -> None:
    """Replace each field with an immutable copy of its annotated type, or raise an InputError."""
    for name, convert in _converters(record.__class__).items():
        try:
            object.__setattr__(record, name, convert(getattr(record, name)))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{type(record).__name__}.{name} is not valid: {error}") from error


@cache
def _converters(kind: Any) -> dict[str, Converter]:
    hints = get_type_hints(kind)
    return {field.name: _converter(hints[field.name]) for field in dataclasses.fields(kind)}


def _converter(hint: Any) -> Converter:
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        options = [arg for arg in args if arg is not NoneType]
        convert = _converter(options[0]) if len(options) == 1 else lambda value: _expect(value, *options)
        return lambda value: None if value is None and NoneType in args else convert(value)
    if origin is Literal:
        return lambda value: _choice(value, args)
    if origin is dict:
        item = _converter(args[1])
        return lambda value: FrozenDict({_expect(k, str): item(v) for k, v in _expect(value, Mapping).items()})
    if origin is tuple and args[-1] is ...:
        item = _converter(args[0])
        return lambda value: tuple(map(item, _expect(value, tuple, list, np.ndarray)))
    if origin is tuple:
        items = [_converter(arg) for arg in args]
        return lambda value: tuple(f(v) for f, v in zip(items, _expect(value, tuple, list, np.ndarray), strict=True))
    if dataclasses.is_dataclass(hint) and isinstance(hint, type):
        return lambda value: value if isinstance(value, hint) else hint(**_expect(value, Mapping))
    special: dict[Any, Converter] = {Any: _json_value, np.ndarray: _array, Raster: _raster, float: _finite}
    special[RowIndex] = RowIndex.convert
    return special.get(hint, lambda value: _expect(value, hint))


def _expect(value: Any, *kinds: type) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds):
        raise TypeError(f"expected {' or '.join(kind.__name__ for kind in kinds)}, got {type(value).__name__}.")
    return value


def _choice(value: Any, choices: tuple[str, ...]) -> str:
    if _expect(value, str) not in choices:
        raise ValueError(f"expected one of {', '.join(choices)}.")
    return value


def _finite(value: Any) -> float:
    if not np.isfinite(value := float(_expect(value, float, int))):
        raise ValueError(f"expected a finite number, got {value}.")
    return value


def _array(value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or not array.ndim:
        raise TypeError("expected an array of numbers.")
    dtype = np.float64 if array.dtype.kind == "f" or not array.size else np.int64
    return array if isinstance(array.base, _Seal) and array.dtype == dtype else seal(array.astype(dtype))


def _raster(value: Any) -> np.ndarray:
    if _expect(value, np.ndarray).dtype.name not in RASTER_TYPES or not value.size or not np.isfinite(value).all():
        raise TypeError(f"expected an array of finite {' or '.join(RASTER_TYPES)}.")
    return value if isinstance(value.base, _Seal) else seal(value.copy())


def _json_value(value: Any, depth: int = 0) -> Any:
    if depth > _DEEPEST:
        raise ValueError("it is nested too deeply.")
    if isinstance(value, Mapping):
        return FrozenDict({_expect(key, str): _json_value(item, depth + 1) for key, item in value.items()})
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(_json_value(item, depth + 1) for item in value)
    return _expect(value, str, int, float, bool, NoneType)
