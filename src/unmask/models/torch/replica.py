"""A private copy of a torch module for one call, so that the user's own is never hooked, switched or written to."""

import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import deepcopy
from functools import lru_cache, partial
from types import CellType, FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn

_CONTAINERS = (dict, OrderedDict, defaultdict, list, set, deque)
_MAX_ITEMS = 10_000  # a longer container is data, such as a vocabulary, and is shared
_MAX_COPIED = 2**24  # elements of all the weights, or of one other tensor; more share their memory
_UNCOMPILED = "_torchdynamo_orig_callable"
#: This thread's open replicas, by the id of their source.
_OPEN: ContextVar[Mapping[int, "Replica"]] = ContextVar("replicas")


def unwrapped(module: nn.Module) -> nn.Module:
    """What DataParallel, its distributed form or torch.compile wraps. They hide its labels and its arguments."""
    while not (module._forward_hooks or module._forward_pre_hooks):
        if type(module) in (nn.DataParallel, nn.parallel.DistributedDataParallel):
            module = module.get_submodule("module")
        elif "_orig_mod" in module._modules.keys():  # noqa: SIM118 (a scripted module's is no dict)
            module = module.get_submodule("_orig_mod")
        else:
            break
    return module


class Replica:
    """`module` is the source in eval mode and uncompiled, with its own layers, hooks, attributes and tensors.

    A large model's weights are views of the source's memory, unless the replica is to be `writable`.
    """

    def __init__(self, source: nn.Module, writable: bool = False) -> None:
        #: By id: an object of the source, kept so that its id stays taken, and its counterpart.
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._containers: list[Any] = []
        self._shared: list[tuple[Tensor, int]] = []
        #: Whether a forward pass has run without drawing random numbers.
        self.deterministic = False
        self._shareable = set() if writable else _shareable(source)
        with torch.inference_mode(False), torch.no_grad():
            self._copy(source)
            for container in self._containers:
                self._relink(container)
            self.module: nn.Module = self.counterpart(source)
            for layer in self.module.modules():
                self._rebind_methods(layer)
            _set_eval(self.module)

    @property
    def stale(self) -> bool:
        """Whether weights that it shares have been written to since it was made."""
        return any(weight._version != version for weight, version in self._shared)

    def counterpart(self, value: Any) -> Any:
        """A part of the source as the replica has it, or a copy of what refers to such parts; else the value itself."""
        if id(value) not in self._copies:
            if not (callable(value) or type(value) in (tuple, *_CONTAINERS) or hasattr(value, "__dict__")):
                return value
            self._copies[id(value)] = value, value  # ends cycles
            self._copies[id(value)] = value, self._redirect(value)
        return self._copies[id(value)][1]

    def _copy(self, value: Any) -> None:
        """Make a shallow copy of everything that the module holds. `_relink` then joins the copies up."""
        if id(value) in self._copies:
            return
        if isinstance(value, Tensor):
            self._copies[id(value)] = value, self._copy_tensor(value)
        elif isinstance(value, torch.jit.ScriptModule):
            self._copy_script(value)
        elif isinstance(value, nn.Module) or hasattr(type(value), "sub_configs"):  # or a Hugging Face configuration
            self._copies[id(value)] = value, (copy := object.__new__(type(value)))
            self._copy(vars(value))
            object.__setattr__(copy, "__dict__", self._copies[id(vars(value))][1])
        elif type(value) in _CONTAINERS and len(value) <= _MAX_ITEMS:
            self._copies[id(value)] = value, (copy := value.copy())
            self._containers.append(copy)
            for item in copy.values() if isinstance(copy, dict) else copy:
                self._copy(item)
        elif type(value) is tuple and len(value) <= _MAX_ITEMS:
            for item in value:
                self._copy(item)

    def _copy_tensor(self, tensor: Tensor) -> Tensor:
        if type(tensor) not in (Tensor, nn.Parameter):  # quantised or sharded weights
            return tensor
        large = id(tensor) in self._shareable if isinstance(tensor, nn.Parameter) else tensor.numel() > _MAX_COPIED
        if large and tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_meta):
            # Unlike detach(), this gives an ordinary tensor also for one that was made under inference_mode.
            storage, offset = tensor.untyped_storage(), tensor.storage_offset()
            copy = tensor.new_empty(0).set_(storage, offset, tensor.shape, tensor.stride())
            if not tensor.is_inference():
                self._shared.append((tensor, tensor._version))
        else:
            copy = tensor.detach().clone()
        copy = nn.Parameter(copy, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else copy
        vars(copy).update(vars(tensor))
        return copy

    def _copy_script(self, script: nn.Module) -> None:
        copy = deepcopy(script)
        self._copies |= {id(old): (old, new) for old, new in zip(script.modules(), copy.modules(), strict=True)}
        for old, new in zip(script.parameters(), copy.parameters(), strict=True):
            new.requires_grad_(old.requires_grad)

    def _relink(self, container: Any) -> None:
        if isinstance(container, dict):
            items = [(self.counterpart(key), self.counterpart(value)) for key, value in container.items()]
        else:
            items = [self.counterpart(item) for item in container]
        container.clear()
        (container.update if isinstance(container, dict | set) else container.extend)(items)

    def _redirect(self, value: Any) -> Any:
        """Hooks and patched methods hold on to the source's layers, and must hold the replica's instead."""
        if type(value) is tuple:
            return value if (items := self._counterparts_if_changed(value)) is None else tuple(items)
        if isinstance(value, FunctionType):
            return (
                self.counterpart(value.__dict__[_UNCOMPILED]) if _is_compiled(value) else self._redirect_function(value)
            )
        if isinstance(value, MethodType):
            return (
                value
                if (items := self._counterparts_if_changed([value.__func__, value.__self__])) is None
                else MethodType(*items)
            )
        if isinstance(value, weakref.ref):
            return weakref.ref(self._copies[id(value())][1]) if self._replaces(value()) else value
        if isinstance(value, partial) and (
            items := self._counterparts_if_changed([value.func, value.args, *value.keywords.values()])
        ):
            copy = partial(items[0], *items[1], **dict(zip(value.keywords, items[2:], strict=True)))
            vars(copy).update(vars(value))
            return copy
        if isinstance(value, nn.Module) and (inner := unwrapped(value)) is not value and self._replaces(inner):
            return self.counterpart(inner)
        plain = type(value).__new__ is object.__new__ and not hasattr(value, "__del__")
        contents: Any = getattr(value, "__dict__", None) if plain else value
        if type(contents) not in _CONTAINERS or not self._holds_layers(contents):
            return value
        copy = object.__new__(type(value)) if plain else contents.copy()  # a pipeline, say, or a hook's table of layers
        self._copies[id(value)] = value, copy
        if plain:
            vars(copy).update(contents)
        self._relink(vars(copy) if plain else copy)
        return copy

    def _holds_layers(self, container: Any) -> bool:
        if len(container) > _MAX_ITEMS:
            return False
        items = [*container, *container.values()] if isinstance(container, dict) else [*container]
        return any(isinstance(item, nn.Module) and self._replaces(item) for item in items)

    def _redirect_function(self, function: FunctionType) -> FunctionType:
        cells = tuple(map(self._redirect_cell, function.__closure__ or ()))
        global_values = {name: function.__globals__.get(name) for name in function.__code__.co_names}
        swapped = {
            name: self.counterpart(value)
            for name, value in global_values.items()
            if (_is_compiled(value) or not isinstance(value, FunctionType)) and self.counterpart(value) is not value
        }
        defaults = self.counterpart(function.__defaults__)
        same_cells = all(new is old for new, old in zip(cells, function.__closure__ or (), strict=True))
        if same_cells and not swapped and defaults is function.__defaults__:
            return function
        scope = function.__globals__ | swapped if swapped else function.__globals__
        copy = FunctionType(function.__code__, scope, function.__name__, defaults, cells)
        copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, dict(vars(function))
        return copy

    def _redirect_cell(self, cell: CellType) -> CellType:
        with suppress(ValueError):  # it is empty
            if (value := self.counterpart(cell.cell_contents)) is not cell.cell_contents:
                return CellType(value)
        return cell

    def _rebind_methods(self, layer: nn.Module) -> None:
        """A class's own code may be compiled too, or name a layer through a variable outside it."""
        kind: Any = type(layer)
        for name in _python_methods(kind):
            if name not in vars(layer) and (function := getattr(kind, name)) is not self.counterpart(function):
                vars(layer)[name] = MethodType(self.counterpart(function), layer)

    def _replaces(self, value: Any) -> bool:
        return self._copies.get(id(value), (value, value))[1] is not value

    def _counterparts_if_changed(self, values: Any) -> list[Any] | None:
        items = [self.counterpart(value) for value in values]
        return items if any(new is not old for new, old in zip(items, values, strict=True)) else None


def open_replica(source: nn.Module) -> Replica | None:
    return _OPEN.get({}).get(id(source))


@contextmanager
def replicated(source: nn.Module) -> Iterator[Replica]:
    """Open a replica for this thread, or go on with the one that is open."""
    replica = open_replica(source) or Replica(source)
    token = _OPEN.set({**_OPEN.get({}), id(source): replica})
    try:
        yield replica
    finally:
        _OPEN.reset(token)


def counterpart(value: Any) -> Any:
    """A layer, a weight or a function of the user's, as this thread's open replicas have it."""
    for replica in _OPEN.get({}).values():
        value = replica.counterpart(value)
    return value


def _is_compiled(value: Any) -> bool:
    """Compiled code would be compiled anew for each batch size, and for the rules that watch its operations."""
    marks = vars(value) if isinstance(value, FunctionType) else {}
    return _UNCOMPILED in marks and marks.get("_torchdynamo_wrapper_id", id(value)) == id(value)


@lru_cache(1024)
def _python_methods(kind: type) -> list[str]:
    attributes = {name: value for base in reversed(kind.__mro__) for name, value in vars(base).items()}
    return [
        name
        for name, value in attributes.items()
        if _is_compiled(value) or (name == "forward" and isinstance(value, FunctionType))
    ]


def _shareable(module: nn.Module) -> set[int]:
    """The ids of the weights that are too many to copy, without those that their layer is known to write to."""
    weights = list(module.parameters())
    if sum(weight.numel() for weight in weights) <= _MAX_COPIED:
        return set()
    return set(map(id, weights)) - set(map(id, _mutated_weights(module)))


def _mutated_weights(module: nn.Module) -> Iterator[Tensor]:
    """An embedding with a max_norm rescales its rows, and LoRA's layers merge their weights on going into eval mode."""
    for layer in module.modules():
        custom_modes = type(layer).train.__module__.partition(".")[0] not in ("torch", "transformers")
        if getattr(layer, "max_norm", None) is not None or (custom_modes and layer.training):
            yield from layer.parameters()


def _set_eval(module: nn.Module) -> None:
    if hasattr(module, "training"):  # a frozen TorchScript module has no mode
        with suppress(NotImplementedError):  # an exported program has only the mode that it was exported in
            module.train(False)
    for layer in module.modules():
        stock = isinstance(layer, nn.RNNBase) and type(layer).forward.__module__ == nn.RNNBase.__module__
        if stock and torch.backends.cudnn.is_available():  # the same answers, but it has no backward pass in eval mode
            vars(layer).update(training=True, dropout=0.0)
