"""A network and its Hugging Face tokenizer: how texts become tokens, and how many of those fit."""

import inspect
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import regex
import torch

from unmask.core.errors import InputError, ModelError
from unmask.core.protocols import Differentiable
from unmask.core.tokens import PAIR_KEYS, SEPARATOR, EncodedText
from unmask.models.huggingface.causal_lm import MAX_CHARACTERS
from unmask.models.huggingface.tokenizer_copy import private_tokenizer
from unmask.models.libraries import is_from_transformers, pretrained_name
from unmask.models.torch.differentiable import EncoderDecoderFunction
from unmask.models.torch.network import Network

_NO_WINDOW = 10**6  # tokenizers without a limit report a huge one


def pair_in(x: Any) -> tuple[str, str] | None:
    """Two texts, in any of the forms that Hugging Face's pipelines take."""
    if isinstance(x, Mapping):
        x = next(([x[key] for key in keys] for keys in PAIR_KEYS if set(keys) == set(x)), None)
    if isinstance(x, tuple | list) and len(x) == 2 and all(isinstance(text, str) for text in x):
        return x[0], x[1]
    return None


class TextEncoder:
    """`options` are the arguments that a pipeline gives its tokenizer; None without a pipeline."""

    def __init__(self, network: Network, tokenizer: Any, options: Mapping[str, Any] | None = None) -> None:
        self.network, self.tokenizer = network, private_tokenizer(tokenizer)
        module: Any = network.module
        config = getattr(module, "config", None)
        self.name = pretrained_name(module) or network.name
        self.argument_names = _argument_names(network.base, tokenizer)
        given = options or {}
        self._options = {key: given[key] for key in ("add_special_tokens", "split_special_tokens") if key in given}
        implied = given.get("max_length") is not None and not given.get("padding")
        self._strategy: Any = implied if given.get("truncation") is None else given["truncation"]
        #: Whether the user's own call cuts a long text short.
        self.truncates = self._strategy not in (False, "do_not_truncate")
        limit = (given.get("max_length") or tokenizer.model_max_length) if self.truncates or options is None else None
        self.window = min(limit or _NO_WINDOW, _max_positions(module), _NO_WINDOW)
        # Decoders read their answer off the last token that is not padding, so they must know which that is.
        self.pad = getattr(config, "pad_token_id", tokenizer.pad_token_id)
        self.one_at_a_time = (config is not None and self.pad is None) or network.quantises_by_batch

    @property
    def module(self) -> Any:
        return self.network.module

    def encode(self, *texts: Any, **options: Any) -> Any:
        """All the tokens. A tokenizer keeps its truncation between calls, so threads could not share one that cuts."""
        return self.tokenizer(*texts, verbose=False, **self._options, **options)

    def in_window(self, sides: np.ndarray) -> np.ndarray:
        """Which tokens the tokenizer's truncation keeps. `sides` has each one's text: 0, 1, or -1 if it is added."""
        in_window, room = np.ones(len(sides), dtype=bool), max(self.window - int(np.sum(sides < 0)), 0)
        if len(sides) <= self.window:
            return in_window
        lengths = [int(np.sum(sides == side)) for side in (0, 1)]
        spared = {"only_first": 1, "only_second": 0}.get(self._strategy) if all(lengths) else None
        if spared is None:
            spared = int(lengths[0] > lengths[1])
            lengths[spared] = min(lengths[spared], room // 2)
        lengths[1 - spared] = max(room - lengths[spared], 0)
        for side, length in enumerate(lengths):
            places = np.flatnonzero(sides == side)
            in_window[(places[::-1] if self.tokenizer.truncation_side == "left" else places)[length:]] = False
        return in_window

    def seen_range(self, spans: np.ndarray, in_window: np.ndarray, start: int, end: int) -> tuple[int, int]:
        """The part of the range from `start` to `end` that the model reads, given one text's own tokens."""
        if in_window.all():
            return start, end
        if not in_window.any():
            raise InputError(f"None of a text fits in the window of {self.name}, which holds {self.window:,} tokens.")
        if in_window[0]:
            return start, int(min(spans[in_window, 1].max(), spans[~in_window, 0].min()))
        return int(max(spans[in_window, 0].min(), spans[~in_window, 1].max())), end

    def encode_once(self, *texts: str, may_cut: bool = False, whole: bool = False) -> EncodedText:
        """One text or two, as tokens. They may overfill the window only with `may_cut`, or if the user's call cuts.

        With `whole` all are kept, for a model that reads them a window at a time.
        """
        text, tokenizer = SEPARATOR.join(texts), self.tokenizer
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"The text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Split it up.")
        if not all(map(str.strip, texts)):
            raise InputError(f"{'One of the two texts' if texts[1:] else 'The text'} is empty. Give the model some.")
        if regex.search(r"\p{Cs}", text):
            raise InputError("The text holds half of a character (a lone surrogate). Decode it again from its source.")
        encoding = self.encode(*texts, return_offsets_mapping=True)
        if "offset_mapping" not in encoding:
            raise ModelError(f"The tokenizer of {self.name} does not give its tokens' places. Load its fast version.")
        ids, sides = (
            np.array(encoding["input_ids"]),
            np.array([-1 if s is None else s for s in encoding.sequence_ids()]),
        )
        second = len(texts[0]) + len(SEPARATOR)
        spans = np.array(encoding["offset_mapping"]).reshape(-1, 2) + second * (sides == 1)[:, None]
        if len(ids) > self.window and not (may_cut or whole or self.truncates):
            raise InputError(
                f"The input has {len(ids):,} tokens, but the window of {self.name} holds {self.window:,}. Shorten it."
            )
        in_window = np.ones(len(ids), dtype=bool) if whole else self.in_window(sides)
        special = np.isin(ids, tokenizer.all_special_ids) & (ids != tokenizer.unk_token_id) & (sides >= 0) & in_window
        free: list[tuple[int, int]] = []
        unseen: list[tuple[int, int]] = []
        for side, (start, end) in enumerate([(0, len(texts[0])), (second, len(text))][: len(texts)]):
            tokens = sides == side
            first, last = self.seen_range(spans[tokens], in_window[tokens], start, end)
            edges = [first, *spans[special & tokens].ravel().tolist(), last]
            free += zip(edges[::2], edges[1::2], strict=True)
            unseen += [(a, b) for a, b in ((start, first), (last, end)) if a < b]
            spans[tokens] = spans[tokens].clip(first, last)
        spans = spans * (~special & (sides >= 0))[:, None]
        types = np.array(encoding["token_type_ids"])[in_window] if "token_type_ids" in encoding else None
        return EncodedText(
            text, ids[in_window], spans[in_window], tuple(free), False, sides[in_window], types, tuple(unseen)
        )

    def inputs(self, ids: Any, mask: Any, types: Any = None) -> Any:
        """As many of these as the module takes."""
        if "input_ids" not in self.argument_names:
            return ids
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        return {name: value for name, value in given.items() if name in self.argument_names and value is not None}

    def with_baseline(self, function: Differentiable, spans: np.ndarray) -> Differentiable:
        """Give a differentiable function its tokens' places, and the point that stands for no text."""
        blank, name = np.zeros_like(function.point), "a zero embedding"
        if (filler := self.tokenizer.mask_token or self.tokenizer.pad_token) is not None:
            blank = function.to_points(np.full((1, len(spans)), self.tokenizer.convert_tokens_to_ids(filler)))[0]
            name = f"the {filler} token"
        added = spans[:, :1] == spans[:, 1:]
        function.spans = spans
        function.baseline = (np.where(added, function.point, blank), f"{name} in place of each token of the text")
        return function

    def classifier_function(self, forward: Any, ids: np.ndarray) -> Differentiable:
        given = self.network.tensor(ids[None])
        if getattr(getattr(self.module, "config", None), "is_encoder_decoder", False):
            halves = self.module.get_encoder(), self.module.get_decoder()
            return EncoderDecoderFunction(forward, [half.get_input_embeddings() for half in halves], given)
        return self.network.embedding_function(forward, given, self.one_at_a_time)


def _argument_names(module: Any, tokenizer: Any) -> set[str]:
    """A user's forward(**inputs) is meant for all that the tokenizer gives. Hugging Face's own name what they read."""
    if isinstance(module, torch.jit.ScriptModule):
        return {argument.name for argument in cast(Any, module.forward).schema.arguments}
    parameters = inspect.signature(module.forward).parameters
    kinds = {parameter.kind.name for parameter in parameters.values()}
    by_name = "input_ids" in parameters or kinds <= {"VAR_KEYWORD", "VAR_POSITIONAL"}
    passes_on = "VAR_KEYWORD" in kinds and by_name and not is_from_transformers(module)
    return {*parameters, *(tokenizer.model_input_names if passes_on else ())}


def _max_positions(module: torch.nn.Module) -> int:
    """How many tokens the model has positions for. RoBERTa's family starts counting after the padding id."""
    limit = getattr(getattr(module, "config", None), "max_position_embeddings", None) or _NO_WINDOW
    for name, table in module.named_modules():
        if name.endswith("position_embeddings") and (padding := getattr(table, "padding_idx", None)) is not None:
            limit -= padding + 1
    return limit if limit > 0 else _NO_WINDOW
