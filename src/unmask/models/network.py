"""A torch module, as it is."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import torch

from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Model, Surface
from unmask.models.function import unwrap
from unmask.models.lookups import Lookups
from unmask.models.surfaces import EmbeddingSurface, InputSurface, in_halves


class Network(Model):
    network = True
    differentiable = True

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        self.name = type(module).__name__
        self._recurrent = any(
            isinstance(layer, torch.nn.RNNBase) or getattr(layer, "original_name", "") in ("RNN", "LSTM", "GRU")
            for layer in module.modules()  # a scripted layer keeps only its class's name
        )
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
        if any(isinstance(m, torch.nn.Embedding | torch.nn.EmbeddingBag) for m in self.module.modules()):
            return tensor.to(self.device, torch.long)
        return tensor.to(self.device, None if isinstance(batch, torch.Tensor) else self.dtype)

    def forward(self, batch: Any) -> torch.Tensor:
        # cuDNN's recurrent layers have no backward pass in eval mode.
        backward_follows = self._recurrent and torch.is_grad_enabled()
        with torch.backends.cudnn.flags(enabled=False) if backward_follows else nullcontext():
            if isinstance(batch, Mapping):
                output = unwrap(self._call(**{name: self.tensor(value) for name, value in batch.items()}))
            else:
                output = unwrap(self._call(self.tensor(batch)))
        if not isinstance(output, torch.Tensor):
            raise ModelError(
                f"{self.name} returned a {type(output).__name__} without logits. Wrap it in a module that "
                "returns the scores to explain."
            )
        return output

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Weights that were made under inference_mode cannot enter a backward pass, but copies of them can."""
        try:
            if not (self._inference and torch.is_grad_enabled()):
                return self.module(*args, **kwargs)
            named = (*self.module.named_parameters(), *self.module.named_buffers())
            copies = {name: tensor.detach().clone() for name, tensor in named if tensor.is_inference()}
            return torch.func.functional_call(self.module, copies, args, kwargs)
        except RuntimeError as error:
            if "inference tensor" not in str(error).lower() or not torch.is_grad_enabled():
                raise
            raise ModelError(
                f"{self.name} holds a tensor that was made under torch.inference_mode, which rules out gradients. "
                'Build and load the model outside inference_mode, or use a method such as "shapley".'
            ) from error

    def predict(self, batch: Any) -> np.ndarray:
        def run(rows: slice) -> list[np.ndarray]:
            part = {key: value[rows] for key, value in batch.items()} if isinstance(batch, Mapping) else batch[rows]
            return [np.atleast_1d(self.forward(part).cpu().double().numpy())]

        random_state = self._random_state()
        with torch.no_grad():
            outputs = in_halves(run, 0, len(next(iter(batch.values())) if isinstance(batch, Mapping) else batch))[0]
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
        modules = list(self.module.modules())
        modes = [module.training for module in modules]
        buffers = [
            (module, name, buffer, buffer.detach().clone())
            for module in modules
            for name, buffer in module.named_buffers(recurse=False)
        ]
        gpus = [self.device] if self.device.type == "cuda" else []
        try:
            with torch.random.fork_rng(gpus), torch.inference_mode(False), warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=".*nested tensors is in prototype")
                self.module.eval()
                yield
        finally:
            self.module.train(modes[0])  # some layers do more than set a flag: LoRA's merge their weights in eval
            for module, mode in zip(modules, modes, strict=True):
                module.training = mode
            for module, name, buffer, saved in buffers:
                if getattr(module, name) is not buffer:
                    setattr(module, name, buffer)
                if not torch.equal(buffer, saved):
                    buffer.data.copy_(saved)

    def surface(self, batch: Any) -> Surface:
        tensor = self.tensor(batch)
        if tensor.is_floating_point():
            return InputSurface(self.forward, self.tensor, tensor)
        return self.embedding_surface(self.forward, tensor)

    def embedding_surface(
        self, forward: Callable[[Any], torch.Tensor], ids: torch.Tensor, singly: bool = False
    ) -> EmbeddingSurface:
        tables = [module for module in self.module.modules() if isinstance(module, torch.nn.Embedding)]
        named: Any = getattr(self.module, "get_input_embeddings", lambda: None)()
        known = named in tables and not getattr(getattr(self.module, "config", None), "is_encoder_decoder", True)
        bags = [module for module in self.module.modules() if isinstance(module, torch.nn.EmbeddingBag)]
        lookups = Lookups(forward, [named], []) if known else Lookups(forward, tables, bags)
        return EmbeddingSurface(lookups, self.tensor, ids, lookups.tables, singly, known)

    def layer(self, name: Any) -> torch.nn.Module:
        layers = dict(self.module.named_modules())
        if isinstance(name, str) and name in layers:
            return layers[name]
        if any(name is layer for layer in layers.values()):
            return name
        near = get_close_matches(str(name), layers, cutoff=0.3) or list(layers)[-3:]
        raise InputError(f"{self.name} has no layer {listing([name])}. It has, for example, {listing(near)}.")
