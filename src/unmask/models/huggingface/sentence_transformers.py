"""sentence-transformers' models, with their own pooling, prompts, window and activation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError
from unmask.core.model import DirectCall, Label, Model, Output
from unmask.core.protocols import Differentiable, Prompted, Tokenizing
from unmask.core.quantity import Quantity
from unmask.core.tokens import PAIR_KEYS, SEPARATOR, EncodedText
from unmask.models.embeddings import ONE_SIDED, one_sided_mean
from unmask.models.huggingface.encoding import TextEncoder, pair_in
from unmask.models.huggingface.tasks.ranking import FOIL_NOTE, Ranking, foil_text, joined, moved
from unmask.models.huggingface.text_classifier import TextClassifier
from unmask.models.huggingface.tokenizer_copy import private_tokenizer
from unmask.models.libraries import pretrained_name
from unmask.models.torch.adapter import NetworkAdapter
from unmask.models.torch.network import Network
from unmask.models.torch.replica import Replica

_PASSAGE_PROMPTS = ("document", "passage", "corpus")
_SIMILARITIES = {"cosine": "cosine", "dot": "dot product"}


def adapt_sentence_model(model: Any) -> Model:
    classes = {cls.__name__ for cls in type(model).__mro__}
    if not hasattr(model, "preprocess"):
        raise ModelError("This release of sentence-transformers is too old. Run: pip install -U sentence-transformers")
    reads_tokens = isinstance(getattr(model[0], "model", None), torch.nn.Module) and hasattr(model[0], "processor")
    if not (reads_tokens and hasattr(model[0].processor, "convert_tokens_to_ids")):
        raise ModelError(
            f'{type(model).__name__} starts with no text transformer. Pass wrap(model.encode, output="embedding").'
        )
    if "SentenceTransformer" in classes:
        return BiEncoder(model)
    if "CrossEncoder" not in classes:
        raise ModelError(f"Pass a function from a list of texts to the score that this {type(model).__name__} gives.")
    own_call = CrossEncoderCall(model)
    return TextClassifier(PromptedEncoder(own_call.network, model), own_call)


def _truncation(model: Any) -> dict[str, Any]:
    return {"truncation": True, "max_length": model.max_seq_length}


def _callable_copy(model: Any) -> Any:
    """Its calls switch the mode of the module and the truncation of the tokenizer, so they run on copies."""
    copy: Any = Replica(model).module
    copy[0].processor = private_tokenizer(model.tokenizer, f"sentence-transformers {model.max_seq_length}")
    return copy


def _tolerance(network: Network) -> float:
    return max(DirectCall.tolerance, 4 * torch.finfo(network.dtype or torch.float32).eps)


class PromptedEncoder(TextEncoder):
    """A CrossEncoder's default prompt goes before the query, and is never removed."""

    def __init__(self, network: Network, model: Any) -> None:
        super().__init__(network, model.tokenizer, _truncation(model))
        self._prompt = model.prompts.get(model.default_prompt_name) or ""

    def encode_once(self, *texts: str, may_cut: bool = False, whole: bool = False) -> EncodedText:
        prompt = self._prompt if texts[0].strip() else ""  # an empty query is refused
        encoded = super().encode_once(prompt + texts[0], *texts[1:], may_cut=may_cut, whole=whole)
        return replace(moved(encoded, len(prompt), -len(prompt)), text=SEPARATOR.join(texts))


class ActivatedNetwork(Network):
    """A network whose scores are taken after an activation."""

    def __init__(self, module: torch.nn.Module, activation: Any) -> None:
        super().__init__(module)
        self._activation = activation
        self.output = "probability" if isinstance(activation, torch.nn.Softmax) else "raw"

    def scores_in(self, output: Any) -> Any:
        return self._activation(super().scores_in(output).float())


class CrossEncoderCall:
    """A CrossEncoder's `predict`, in the place of a text-classification pipeline."""

    def __init__(self, model: Any) -> None:
        module, activation = model[0].model, model.activation_fn
        gives_logits = isinstance(activation, torch.nn.Sigmoid | torch.nn.Identity | None)
        self._model, self.network = model, Network(module) if gives_logits else ActivatedNetwork(module, activation)
        self.tolerance = _tolerance(self.network)
        self._sigmoid = isinstance(activation, torch.nn.Sigmoid)

    def output(self) -> Output:
        return "multi-label" if self._sigmoid else self.network.output or "raw"

    def reported_labels(self) -> tuple[Label, ...] | None:
        return self.network.labels or (("relevant",) if self._sigmoid else None)

    def scores(self, x: Any) -> dict[Label | None, float]:
        if isinstance(x, str):
            raise InputError("A CrossEncoder scores two texts. Pass the pair (query, passage).")
        model = _callable_copy(self._model)
        model[0].model = self.network.module
        pair = tuple(x[key] for key in PAIR_KEYS[0])
        scores = model.predict([pair], show_progress_bar=False, convert_to_tensor=True).double().ravel()
        scores = scores.softmax(0) if self.output() == "logits" else scores
        scores = scores.sigmoid() if self.output() == "multi-label" and not self._sigmoid else scores
        return dict(zip(self.reported_labels() or (None,), scores.tolist(), strict=True))


class BiEncoder(NetworkAdapter, Tokenizing, Prompted):
    """A SentenceTransformer. `bind_prompt` turns it into the similarity of one pair's variants."""

    input_kind = "text"
    encodes_pairs = takes_foil = True

    def __init__(self, model: Any) -> None:
        super().__init__(Network(model))
        self.encoder = TextEncoder(self.network, model.tokenizer, _truncation(model))
        self.name = pretrained_name(model[0].model) or self.network.name
        passage = next((model.prompts[name] for name in _PASSAGE_PROMPTS if name in model.prompts), "")
        #: Whether it encodes a query otherwise than a passage.
        self.asymmetric = bool(model.prompts.get("query") or passage)
        default = model.prompts.get(model.default_prompt_name) or ""
        #: What goes before the first text, and before each of the others.
        self.prompts = (model.prompts.get("query") or "", passage or "") if self.asymmetric else (default, default)

    def _needs_pair(self) -> str:
        return f"{self.name} gives embeddings, so what is explained is the similarity of two texts."

    def predict(self, batch: Any) -> Any:
        raise ModelError(f"{self._needs_pair()} Use unmask.explain on a pair.")

    def differentiable(self, batch: Any) -> Differentiable:
        raise ModelError(f"{self._needs_pair()} Use unmask.explain on a pair.")

    def token_ids(self, text: str) -> list[int]:
        return list(self.encoder.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def encode_input(self, x: Any) -> EncodedText:
        if not (pair := pair_in(x)):
            raise InputError(f"{self._needs_pair()} Pass the pair (query, passage), or give explain --text twice.")
        if not all(map(str.strip, pair)):
            raise InputError("One of the two texts is empty. Give the model some.")
        texts = [*pair, *([] if self.foil is None else [foil_text(self.foil)])]
        sequences, start = [], 0
        for position, text in enumerate(texts):
            prompt = self.prompts[position > 0]
            sequences.append(moved(self.encoder.encode_once(prompt + text), len(prompt), start - len(prompt)))
            start += len(text) + len(SEPARATOR)
        return joined(texts, sequences)

    def bind_prompt(self, prompt: Any, target: Any) -> tuple[Model, Any]:
        return (call(self, Similarity, self, prompt), target) if isinstance(prompt, EncodedText) else (self, target)


class Similarity(Ranking):
    """The similarity of the first text to the second, less that to any foil."""

    quantities = (Quantity("similarity"),)

    def __init__(self, handle: BiEncoder, encoded: EncodedText) -> None:
        model: Any = handle.network.module
        self._model: Any = model
        super().__init__(handle, handle.encoder, encoded, model[0].model.get_input_embeddings())
        self._handle, self._own = handle, _callable_copy(self._model)
        self.direct_call = DirectCall(self._direct_scores, _tolerance(self.network))
        #: What the model's modules are given beside the tokens, such as the length of a prompt that pooling skips.
        self._features = [
            {key: value for key, value in self._own.preprocess(["a"], prompt).items() if not torch.is_tensor(value)}
            for prompt in handle.prompts
        ]
        with torch.no_grad():
            self._whole = self.read_all(encoded.ids[None])
        self.trial_calls = 1
        measure: Any = self._model.similarity_fn_name
        self.notes = (
            f"The similarity is the {_SIMILARITIES.get(measure, f'negative {measure} distance')} of the embeddings.",
            "The two texts are shown with an empty line between them." if handle.foil is None else FOIL_NOTE,
            ONE_SIDED,
        )
        if any(handle.prompts):
            self.notes += (
                "The model puts {!r} before the first text, and {!r} before others.".format(*handle.prompts),
            )

    def _direct_scores(self, x: Any) -> Mapping[Label | None, float]:
        own, foil = self._own, self._handle.foil
        query, passage = pair_in(x) or pair_in(next(iter(x))) or ("", "")
        first, second = (own.encode_query, own.encode_document) if self._handle.asymmetric else (own.encode,) * 2
        passages = second([passage] if foil is None else [passage, foil], batch_size=1, show_progress_bar=False)
        scores = own.similarity(first([query], show_progress_bar=False), passages)[0]
        return {None: float(scores[0] - scores[1:].sum())}

    def read(self, sequence: int, ids: torch.Tensor, types: torch.Tensor | None) -> torch.Tensor:
        tokens = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        features = self._features[sequence > 0] | tokens | ({} if types is None else {"token_type_ids": types})
        return self.network.call_module(features)["sentence_embedding"][:, : self._model.truncate_dim]

    def score(self, readings: list[torch.Tensor]) -> torch.Tensor:
        whole = [embedding.to(readings[0]).expand_as(readings[0]) for embedding in self._whole]
        return one_sided_mean(self._model.similarity_pairwise, readings, whole)
