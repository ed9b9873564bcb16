"""A torch module, as it is."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import copy
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import torch

from unmask.core.errors import InputError, ModelError, UnmaskError, listing
from unmask.core.model import Model
from unmask.core.protocols import Differentiable, NeuralNetwork
from unmask.core.several import Several
from unmask.core.threads import FILTER_GUARD, idle_blas
from unmask.models.function import unwrap
from unmask.models.libraries import without_adapter
from unmask.models.refusals import ambiguous_tuple
from unmask.models.torch import head, layouts
from unmask.models.torch.differentiable import EmbeddingFunction, InputFunction, halving_on_oom
from unmask.models.torch.embedding_lookups import EmbeddingLookups
from unmask.models.torch.randomness import refusing_draws
from unmask.models.torch.replica import open_replica, replicated, unwrapped
from unmask.models.torch.several_inputs import SeveralFunction

_DTYPE_WORDS = re.compile("long|float|double|dtype", re.IGNORECASE)  # in torch's errors about a tensor's type


class TorchModel(Model, NeuralNetwork):
    """A model whose `predict` runs torch."""

    is_network = True

    def ends_in_sigmoid(self, batch: Any) -> bool:
        return head.ends_in_sigmoid(self.predict, batch)

    def low_precision(self) -> AbstractContextManager[object]:
        return torch.autocast("cpu", torch.bfloat16)


class Network(TorchModel):
    #: How a batch goes to the module. Another is looked for once this one fails.
    _layout: layouts.Layout = staticmethod(layouts.batch_first)

    def __init__(self, module: torch.nn.Module) -> None:
        self._wrapped = module
        self._source = module = unwrapped(module)
        self.name = getattr(module, "original_name", type(module).__name__)
        if any(map(torch.nn.parameter.is_lazy, self._tensors())):
            raise ModelError(f"{self.name} has lazy layers without weights yet. Train it or load its weights first.")
        self.recurrent = self._has(torch.nn.RNNBase, torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU)
        self._looks_up = self._has(torch.nn.Embedding, torch.nn.EmbeddingBag)
        self.output, self.labels = head.configured_output(module)

    @property
    def module(self) -> torch.nn.Module:
        """Inside a session, its private replica. Outside one, the user's module, which is only to be read."""
        return self.counterpart(self._source)

    @property
    def base(self) -> Any:
        """`module`, or the model inside it if it is a PEFT wrapper. It is only to be read."""
        return without_adapter(self.module)

    def counterpart(self, value: Any) -> Any:
        """A layer, a method or a function of the user's module, as one of the session's replica."""
        return replica.counterpart(value) if (replica := open_replica(self._source)) else value

    def _has(self, *kinds: type) -> bool:
        names = [kind.__name__ for kind in kinds]  # all that a scripted layer keeps of its class
        return any(
            isinstance(layer, kinds) or getattr(layer, "original_name", "") in names for layer in self.module.modules()
        )

    def class_name_has(self, words: str) -> bool:
        """Whether the module's class, or one that it extends or adapts, has these words in its name."""
        return any(words in cls.__name__ for cls in (*type(self.module).__mro__, *type(self.base).__mro__))

    @property
    def device(self) -> torch.device:
        """Where inputs go. An offloaded weight is a placeholder, and its layer's hook moves the inputs itself."""
        return next((tensor.device for tensor in self._tensors() if not tensor.is_meta), torch.device("cpu"))

    @property
    def quantises_by_batch(self) -> bool:
        """Whether layers round their inputs by the range or the outliers of the whole batch."""
        kinds = [type(layer) for layer in self.module.modules()]
        return any("quantized.dynamic" in kind.__module__ or kind.__name__ == "Linear8bitLt" for kind in kinds)

    def require_weights(self, purpose: str, layer: torch.nn.Module | None = None) -> None:
        """Refuse work that reads or writes the weights themselves, if some are offloaded."""
        if any(weight.is_meta for weight in (layer or self.module).parameters()):
            raise ModelError(
                f"{purpose} needs the weights of {self.name} in memory, but some are offloaded. Pass a model that was "
                "loaded without offloading."
            )

    @property
    def dtype(self) -> torch.dtype | None:
        return next((tensor.dtype for tensor in self._tensors() if tensor.is_floating_point()), None)

    def _tensors(self) -> Iterator[torch.Tensor]:
        yield from self.module.parameters()
        yield from self.module.buffers()

    def tensor(self, batch: Any) -> torch.Tensor:
        """A batch on the module's device. Whole numbers stay whole only for a module that looks them up."""
        if isinstance(batch, pd.DataFrame):
            if wrong := [name for name, column in batch.items() if not pd.api.types.is_numeric_dtype(column)]:
                raise InputError(f"A torch module reads numbers, but column {wrong[0]!r} holds something else.")
            whole = all(dtype.kind in "iu" for dtype in batch.dtypes) and batch.notna().all(axis=None)
            batch = batch.to_numpy(dtype=int if whole else float)
        if isinstance(batch, list) and isinstance(batch[0], str):
            raise InputError(f"{self.name} reads tensors. For text, pass the pair (model, tokenizer).")
        tensor = batch if isinstance(batch, torch.Tensor) else torch.tensor(np.asarray(batch))
        if tensor.is_floating_point():
            return tensor.to(self.device, self.dtype)
        if self._looks_up:
            return tensor.to(self.device, torch.long)
        return tensor.to(self.device, None if isinstance(batch, torch.Tensor) else self.dtype)

    def forward(self, batch: Any) -> torch.Tensor:
        if isinstance(batch, Several):
            args, kwargs = batch.map(self.tensor).arguments(self.module.forward)
            return self._scores(*args, **kwargs)
        if isinstance(batch, Mapping):
            return self._scores(**{name: self.tensor(value) for name, value in batch.items()})
        return self._layout(self._scores, self.tensor(batch))

    def _scores(self, /, *args: Any, **kwargs: Any) -> torch.Tensor:
        output = self.scores_in(self.call_module(*args, **kwargs))
        if not isinstance(output, torch.Tensor):
            raise ModelError(
                f"{self.name} returned a {type(output).__name__} without logits. Wrap it in a module that "
                "returns the scores to explain."
            )
        return output

    def scores_in(self, output: Any) -> Any:
        """The scores inside the module's own output."""
        if type(output) is not tuple or len(output) < 2:
            return unwrap(output)
        classes = len(self.labels) if self.labels else None
        if (position := head.score_position(self._source, output, classes)) is None:
            raise ambiguous_tuple(self.name)
        return unwrap(output[position:])

    def call_module(self, /, *args: Any, **kwargs: Any) -> Any:
        """The module's own output. A session's first pass is watched for random draws."""
        try:
            if (replica := open_replica(self._source)) is None or replica.deterministic:
                return self.module(*args, **kwargs)
            with refusing_draws(self.name):
                output = replica.module(*args, **kwargs)
            replica.deterministic = True
            return output
        except TypeError:
            self._require_arguments(args, kwargs)
            raise
        except RuntimeError as error:
            if "inference tensor" not in str(error).lower() or not torch.is_grad_enabled():
                raise
            raise ModelError(
                f"{self.name} holds a tensor that was made under torch.inference_mode, which rules out gradients. "
                'Build and load the model outside inference_mode, or use a method such as "shapley".'
            ) from error

    def _require_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Raise a ModelError if the forward needs more arguments than it was given."""
        try:
            signature = inspect.signature(self.module.forward)
            given = signature.bind_partial(*args, **kwargs).arguments
        except (TypeError, ValueError):
            return
        needed = [
            parameter
            for parameter in signature.parameters.values()
            if parameter.default is parameter.empty and parameter.name not in given
        ]
        if missing := [
            parameter.name
            for parameter in needed
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]:
            raise ModelError(
                f"The forward of {self.name} also needs {listing(missing)}. Pass a dict or a tuple with a tensor for "
                "each input. A tokenizer's outputs are passed by name, as "
                "input_ids, attention_mask and token_type_ids."
            )

    def _outputs(self, batch: Any) -> np.ndarray:
        def select(rows: Any) -> Any:
            return {key: value[rows] for key, value in batch.items()} if isinstance(batch, Mapping) else batch[rows]

        def run(rows: slice) -> list[np.ndarray]:
            output = self.forward(part := select(rows))
            if rows.stop - rows.start == 1 and output.ndim == 1 and len(output) > 1:
                with suppress(RuntimeError, ValueError, IndexError):  # a bare squeeze() drops a batch axis of one
                    output = output[None] if self.forward(self._doubled(part)).shape == (2, len(output)) else output
            return [np.atleast_1d(output.cpu().double().numpy())]

        with torch.no_grad():
            return halving_on_oom(run, 0, len(next(iter(batch.values())) if isinstance(batch, Mapping) else batch))[0]

    def _doubled(self, batch: Any) -> Any:
        if isinstance(batch, Several):
            return batch.map(self._doubled)
        if isinstance(batch, Mapping):
            return {key: self._doubled(value) for key, value in batch.items()}
        return torch.cat([self.tensor(batch)] * 2)

    def predict(self, batch: Any) -> np.ndarray:
        """A module that fails on a batch of arrays, or gives no row for each, may take it in another layout."""
        try:
            outputs = self.predict_stacked(batch)
        except (RuntimeError, ValueError, IndexError, AssertionError) as error:
            if isinstance(error, UnmaskError) or not self._change_layout(batch):
                raise
        else:
            if isinstance(batch, Mapping) or len(outputs) == len(batch) or not self._change_layout(batch):
                return outputs
        return self.predict_stacked(batch)

    def _change_layout(self, batch: Any) -> bool:
        if (
            self._layout is not layouts.batch_first
            or not isinstance(batch, np.ndarray | torch.Tensor)
            or batch.ndim < 2
        ):
            return False
        with torch.no_grad():
            self._layout = layouts.find_layout(self._scores, self.tensor(batch[:1])[0]) or self._layout
        return self._layout is not layouts.batch_first

    def predict_stacked(self, batch: Any) -> np.ndarray:
        """On a dtype error, whole numbers are tried the other way: an nn.Embedding is no proof that they are ids."""
        looks_up = self._looks_up
        try:
            return self._outputs(batch)
        except (RuntimeError, IndexError) as error:
            if not (isinstance(batch, np.ndarray) and batch.dtype.kind in "iu" and _DTYPE_WORDS.search(str(error))):
                raise
            trial = copy(self)  # other threads may be using this handle
            trial._looks_up = not looks_up
            with suppress(RuntimeError, IndexError):
                outputs, self._looks_up = trial._outputs(batch), trial._looks_up
                return outputs
            raise

    @property
    def on_gpu(self) -> bool:  # type: ignore[override]
        return self.device.type != "cpu"

    @property
    def has_low_precision(self) -> bool:  # type: ignore[override]
        units = any(
            getattr(torch.cpu, name, bool)() for name in ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
        )
        fits = self.device.type == "cpu" and self.dtype == torch.float32 and not self.recurrent
        return units and fits and self.weights() > 5e6

    def weights(self) -> int:
        """Parameters that take part in every forward pass."""
        tables = {id(layer.weight) for layer in self.module.modules() if isinstance(layer, torch.nn.Embedding)}
        return sum(weight.numel() for weight in self.module.parameters() if id(weight) not in tables)

    def cost(self, batch: Any) -> float:
        if isinstance(batch, Several):
            return max(map(self.cost, batch.batches))
        tensor = self.tensor(next(iter(batch.values())) if isinstance(batch, Mapping) else batch)
        lengths = tensor.shape[1:]
        # Each weight is used once a token, or once a position along the longest axis of a series or picture.
        positions = max(lengths, default=1) if len(lengths) > 1 or not tensor.is_floating_point() else 1
        return self.cost_of_tokens(positions)

    def cost_of_tokens(self, count: int) -> float:
        return float((self.weights() + 2e4) * count)

    @contextmanager
    def session(self) -> Iterator[None]:
        """Until the block ends, this thread runs a replica of the module as it is now."""
        with FILTER_GUARD, replicated(self._source) as replica, torch.inference_mode(False):
            needs_cores = not self.on_gpu and self.weights() > 1e6
            with idle_blas() if needs_cores else nullcontext():
                yield
        if replica.stale:
            raise ModelError(
                f"The weights of {self.name} changed during the call. Pass a copy of a model that is being trained."
            )

    def differentiable(self, batch: Any) -> Differentiable:
        if isinstance(batch, Several):
            return SeveralFunction(self.forward, self.tensor, batch, self._tables())
        tensor = self.tensor(batch)
        if tensor.is_floating_point():
            return InputFunction(self.forward, self.tensor, tensor)
        return self.embedding_function(self.forward, tensor)

    def _tables(self) -> list[torch.nn.Embedding]:
        return [module for module in self.module.modules() if isinstance(module, torch.nn.Embedding)]

    def embedding_function(
        self, forward: Callable[[Any], torch.Tensor], ids: torch.Tensor, singly: bool = False
    ) -> EmbeddingFunction:
        tables = self._tables()
        token_table: Any = None
        with suppress(NotImplementedError):  # as from a user's own PreTrainedModel
            token_table = getattr(self.module, "get_input_embeddings", lambda: None)()
        known = token_table in tables and not getattr(getattr(self.module, "config", None), "is_encoder_decoder", True)
        bags = [module for module in self.module.modules() if isinstance(module, torch.nn.EmbeddingBag)]
        lookups = EmbeddingLookups(forward, [token_table], []) if known else EmbeddingLookups(forward, tables, bags)
        return EmbeddingFunction(lookups, self.tensor, ids, lookups.tables, singly, known)

    def layer(self, name: Any) -> torch.nn.Module:
        layers = dict(self._wrapped.named_modules()) | dict(self._source.named_modules())
        if isinstance(name, str) and name in layers:
            return self.counterpart(layers[name])
        if any(name is layer for layer in layers.values()):
            return self.counterpart(name)
        near = get_close_matches(str(name), layers, cutoff=0.3) or list(layers)[-3:]
        raise InputError(f"{self.name} has no layer {listing([name])}. It has, for example, {listing(near)}.")
