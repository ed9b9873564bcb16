"""A torch module, as it is."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import torch

from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Model, Surface
from unmask.core.threads import idle_blas
from unmask.models.function import unwrap
from unmask.models.lookups import Lookups
from unmask.models.modules import bare, evaluating
from unmask.models.surfaces import EmbeddingSurface, InputSurface, in_halves

_TYPES = re.compile("long|float|double|dtype", re.IGNORECASE)  # in torch's errors about a tensor's type


class Network(Model):
    network = True
    differentiable = True

    def __init__(self, module: torch.nn.Module) -> None:
        self._given, self.module = module, (module := bare(module))
        self.name = getattr(module, "original_name", type(module).__name__)
        if any(map(torch.nn.parameter.is_lazy, self._tensors())):
            raise ModelError(f"{self.name} has lazy layers without weights yet. Train it or load its weights first.")
        self._recurrent = self._has(torch.nn.RNNBase, torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU)
        self._looks_up = self._has(torch.nn.Embedding, torch.nn.EmbeddingBag)
        self._inference = any(tensor.is_inference() for tensor in self._tensors())
        if isinstance(module, torch.nn.Sequential) and isinstance(module[-1], torch.nn.Sigmoid):
            widths = [layer.out_features for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
            self.output = "probability" if widths[-1:] == [1] else "raw"
        config = getattr(module, "config", None)
        if names := getattr(config, "id2label", None) if self.named("Classification") else None:
            kind = getattr(config, "problem_type", None)
            self.output = "multi-label" if kind == "multi_label_classification" else "logits"
            if kind == "regression" or len(names) == 1:
                self.output = "raw"
            self.labels = tuple(names[i] for i in range(len(names))) if len(names) > 1 else None

    def _has(self, *kinds: type) -> bool:
        names = [kind.__name__ for kind in kinds]  # all that a scripted layer keeps of its class
        return any(
            isinstance(own, kinds) or getattr(own, "original_name", "") in names for own in self.module.modules()
        )

    def named(self, words: str) -> bool:
        """Whether the module's class, or one that it extends, has these words in its name."""
        return any(words in cls.__name__ for cls in type(self.module).__mro__)

    @property
    def device(self) -> torch.device:
        return next(self._tensors(), torch.empty(0)).device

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
        # cuDNN's recurrent layers have no backward pass in eval mode.
        backward_follows = self._recurrent and torch.is_grad_enabled()
        with torch.backends.cudnn.flags(enabled=False) if backward_follows else nullcontext():
            if isinstance(batch, Mapping):
                output = unwrap(self.call_module(**{name: self.tensor(value) for name, value in batch.items()}))
            else:
                output = unwrap(self.call_module(self.tensor(batch)))
        if not isinstance(output, torch.Tensor):
            raise ModelError(
                f"{self.name} returned a {type(output).__name__} without logits. Wrap it in a module that "
                "returns the scores to explain."
            )
        return output

    def call_module(self, /, *args: Any, **kwargs: Any) -> Any:
        """Weights that were made under inference_mode cannot enter a backward pass, but copies of them can."""
        try:
            if not (self._inference and torch.is_grad_enabled()):
                return self.module(*args, **kwargs)
            named = (*self.module.named_parameters(), *self.module.named_buffers())
            copies = {name: tensor.detach().clone() for name, tensor in named if tensor.is_inference()}
            return torch.func.functional_call(self.module, copies, args, kwargs)
        except TypeError:
            self._vet(args, kwargs)
            raise
        except RuntimeError as error:
            if "inference tensor" not in str(error).lower() or not torch.is_grad_enabled():
                raise
            raise ModelError(
                f"{self.name} holds a tensor that was made under torch.inference_mode, which rules out gradients. "
                'Build and load the model outside inference_mode, or use a method such as "shapley".'
            ) from error

    def _vet(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Say what to do about a forward that needs more than it was given."""
        try:
            signature = inspect.signature(self.module.forward)
            given = signature.bind_partial(*args, **kwargs).arguments
        except (TypeError, ValueError):
            return
        needed = [own for own in signature.parameters.values() if own.default is own.empty and own.name not in given]
        if missing := [own.name for own in needed if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)]:
            raise ModelError(
                f"The forward of {self.name} also needs {listing(missing)}. Wrap it in a module that takes the one "
                "input to explain, and holds or derives the others. A tokenizer's outputs are passed by name, as "
                "input_ids, attention_mask and token_type_ids."
            )

    def _outputs(self, batch: Any) -> np.ndarray:
        def taken(rows: Any) -> Any:
            return {key: value[rows] for key, value in batch.items()} if isinstance(batch, Mapping) else batch[rows]

        def run(rows: slice) -> list[np.ndarray]:
            output = self.forward(part := taken(rows))
            if rows.stop - rows.start == 1 and output.ndim == 1 and len(output) > 1:
                with suppress(RuntimeError, ValueError, IndexError):  # a bare squeeze() drops a batch axis of one
                    output = output[None] if self.forward(self._twice(part)).shape == (2, len(output)) else output
            return [np.atleast_1d(output.cpu().double().numpy())]

        with torch.no_grad():
            return in_halves(run, 0, len(next(iter(batch.values())) if isinstance(batch, Mapping) else batch))[0]

    def _twice(self, batch: Any) -> Any:
        if isinstance(batch, Mapping):
            return {key: self._twice(value) for key, value in batch.items()}
        return torch.cat([self.tensor(batch)] * 2)

    def _outputs_of_either_type(self, batch: Any) -> np.ndarray:
        """An nn.Embedding is only a sign of ids: one_hot takes them too, and the table may be one of positions."""
        try:
            return self._outputs(batch)
        except (RuntimeError, IndexError) as error:
            if not (isinstance(batch, np.ndarray) and batch.dtype.kind in "iu" and _TYPES.search(str(error))):
                raise
            self._looks_up = not self._looks_up
            with suppress(RuntimeError, IndexError):
                return self._outputs(batch)
            self._looks_up = not self._looks_up
            raise

    def predict(self, batch: Any) -> np.ndarray:
        random_state = self._random_state()
        outputs = self._outputs_of_either_type(batch)
        if random_state != self._random_state():
            raise ModelError(
                f"{self.name} draws random numbers even in eval mode, so it has no single answer to explain. "
                "Look for F.dropout without training=self.training."
            )
        return outputs

    @property
    def on_gpu(self) -> bool:  # type: ignore[override]
        return self.device.type != "cpu"

    @property
    def has_rough_pass(self) -> bool:  # type: ignore[override]
        units = any(
            getattr(torch.cpu, name, bool)() for name in ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
        )
        fits = self.device.type == "cpu" and self.dtype == torch.float32 and not self._recurrent
        return units and fits and self.weights() > 5e6

    def predict_roughly(self, batch: Any) -> np.ndarray:
        with torch.autocast("cpu", torch.bfloat16):
            return self.predict(batch)

    def _random_state(self) -> bytes:
        on_gpu = torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else torch.empty(0)
        return torch.get_rng_state().numpy().tobytes() + on_gpu.numpy().tobytes()

    def weights(self) -> int:
        """Parameters that take part in every forward pass."""
        tables = {id(m.weight) for m in self.module.modules() if isinstance(m, torch.nn.Embedding)}
        return sum(p.numel() for p in self.module.parameters() if id(p) not in tables)

    def cost(self, batch: Any) -> float:
        tensor = self.tensor(next(iter(batch.values())) if isinstance(batch, Mapping) else batch)
        lengths = tensor.shape[1:]
        # Each weight is used once a token, or once a position along the longest axis of a series or picture.
        positions = max(lengths, default=1) if len(lengths) > 1 or not tensor.is_floating_point() else 1
        return float((self.weights() + 2e4) * positions)

    @contextmanager
    def session(self) -> Iterator[None]:
        needs_cores = not self.on_gpu and self.weights() > 1e6
        with evaluating(self.module, self.device), idle_blas() if needs_cores else nullcontext():
            yield

    def surface(self, batch: Any) -> Surface:
        tensor = self.tensor(batch)
        if tensor.is_floating_point():
            return InputSurface(self.forward, self.tensor, tensor)
        return self.embedding_surface(self.forward, tensor)

    def embedding_surface(
        self, forward: Callable[[Any], torch.Tensor], ids: torch.Tensor, singly: bool = False
    ) -> EmbeddingSurface:
        tables = [module for module in self.module.modules() if isinstance(module, torch.nn.Embedding)]
        named: Any = None
        with suppress(NotImplementedError):  # as from a user's own PreTrainedModel
            named = getattr(self.module, "get_input_embeddings", lambda: None)()
        known = named in tables and not getattr(getattr(self.module, "config", None), "is_encoder_decoder", True)
        bags = [module for module in self.module.modules() if isinstance(module, torch.nn.EmbeddingBag)]
        lookups = Lookups(forward, [named], []) if known else Lookups(forward, tables, bags)
        return EmbeddingSurface(lookups, self.tensor, ids, lookups.tables, singly, known)

    def layer(self, name: Any) -> torch.nn.Module:
        layers = dict(self._given.named_modules()) | dict(self.module.named_modules())
        if isinstance(name, str) and name in layers:
            return layers[name]
        if any(name is layer for layer in layers.values()):
            return name
        near = get_close_matches(str(name), layers, cutoff=0.3) or list(layers)[-3:]
        raise InputError(f"{self.name} has no layer {listing([name])}. It has, for example, {listing(near)}.")
