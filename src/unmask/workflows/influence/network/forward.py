"""From a batch of examples of any kind to a network's scores and their targets."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import one_hot

from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model
from unmask.core.outputs import infer_output
from unmask.inputs.array.conversion import as_numpy
from unmask.inputs.image.loading import as_image, read_image
from unmask.inputs.image.model_view import ModelView
from unmask.models.function import Preprocessed
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.huggingface.language_models import is_causal_lm
from unmask.models.huggingface.text_classifier import TextClassifier, padded
from unmask.models.torch.network import Network
from unmask.workflows.influence.batches import IGNORED, Batch, count, is_image_source
from unmask.workflows.influence.examples import Examples
from unmask.workflows.influence.network.losses import Loss
from unmask.workflows.influence.targets import class_targets, numeric_targets

_COMPARED = 128  # examples that tell a regressor from a classifier


@dataclass(frozen=True)
class Outputs:
    """A batch's scores and targets. A row is an example, or a token that a language model predicts."""

    scores: torch.Tensor  # (rows, outputs)
    targets: torch.Tensor
    #: The example that each row belongs to.
    examples: torch.Tensor
    size: int


def network_of(model: Any) -> Network | None:
    if isinstance(model, LanguageModel | TextClassifier):
        return model.network
    if isinstance(model, Preprocessed):
        return network_of(model.inner)
    return model if isinstance(model, Network) else None


class ForwardPass:
    """Runs batches through a network, inside the model's session. It infers the loss from the training examples."""

    def __init__(self, model: Model, network: Network, train: Examples) -> None:
        network.require_weights("influence")
        self.model, self.network = model, network
        self.is_causal_lm = is_causal_lm(network)
        self.notes: list[str] = []
        self.classes: tuple[Any, ...] = ()
        #: The labels are classes, and each class's output has a loss of its own.
        self.one_hot = False
        self._view: ModelView | None = None
        self._columns: list[Any] | None = None
        self._continuation = cache(partial(_continuation_ids, model))  # the choice of a space runs the model
        self.loss = Loss("softmax") if self.is_causal_lm else self._infer_loss(train)

    def on(self, network: Network) -> "ForwardPass":
        """The same reading of inputs, for a copy of the network."""
        other = copy(self)
        other.network = network
        return other

    def _infer_loss(self, train: Examples) -> Loss:
        labels = as_numpy((train.whole or train.first()).labels)
        with torch.no_grad():
            few = [self._outputs(batch.inputs) for batch, _ in zip(train.batches(1), range(8), strict=False)]
        outputs, first = as_numpy(torch.cat(few)), self._network_inputs(train.first(1).inputs)
        width, numeric, several = outputs.shape[1], labels.dtype.kind in "biuf", labels.size > len(labels)
        binary = numeric and bool(np.isin(labels, (0, 1)).all())
        classes = binary or not numeric or (width > 1 and not several)
        kind = self.model.output or (infer_output(self.network, first, outputs, True) if classes else "raw")
        if kind == "logits" and self.model.output is None and binary and self._regresses(train):
            kind = "raw"
        if self.model.output is None:
            self.notes.append(_assumed_loss(kind, classes))
        if kind == "raw":
            if self.model.output and width > 1 and not several:
                self.classes, self.one_hot = tuple(self.model.labels or range(width)), True
            return Loss("squared")
        if kind == "multi-label" or (several and width > 1 and (labels.sum(axis=1) != 1).any() and binary):
            return Loss("sigmoid", kind == "probability")
        self.classes = tuple(self.model.labels or range(max(width, 2)))
        self.one_hot = width > 1 and kind == "probability" and bool(self.network.ends_in_sigmoid(first))
        return Loss("sigmoid" if width == 1 or self.one_hot else "softmax", kind == "probability")

    def _regresses(self, train: Examples) -> bool:
        """Whether the outputs predict labels of 0 and 1 better as they stand than as logits, and than a constant."""
        rows = np.unique(np.linspace(0, (train.size or _COMPARED) - 1, _COMPARED).astype(int)).tolist()
        sample = train.singles(rows).values()
        with torch.no_grad():
            outputs = torch.cat([self._outputs(batch.inputs) for batch in sample]).cpu().double()
        labels = torch.from_numpy(np.array([as_numpy(batch.labels).ravel() for batch in sample], float))
        if labels.shape != outputs.shape:
            return False
        rivals = outputs.sigmoid(), outputs.softmax(1), labels.mean(0)
        return all((outputs - labels).square().sum() < (rival - labels).square().sum() for rival in rivals)

    def _outputs(self, inputs: Any) -> torch.Tensor:
        size = count(inputs)
        outputs = call(self.model, self.network.forward, self._network_inputs(inputs))
        if outputs.numel() % size or sum(length > 1 for length in outputs.shape[1:]) > 1:
            raise ModelError(
                f"{self.model.name} returns shape {tuple(outputs.shape)} for {size} inputs. Wrap it in a module that "
                "returns one row of scores for each."
            )
        return outputs.reshape(size, -1)

    def _network_inputs(self, inputs: Any) -> Any:
        model: Any = self.model
        if isinstance(inputs, Mapping):
            takes = signature(self.network.module.forward).parameters
            return {name: value for name, value in inputs.items() if name in takes} or dict(inputs)
        if isinstance(inputs, pd.DataFrame):
            self._columns = self._columns or list(inputs.columns)
            if set(inputs.columns) != set(self._columns):
                raise InputError("The test and training tables have different columns. Give both the same ones.")
            inputs = inputs[self._columns]
        listed = isinstance(inputs, list)
        if isinstance(inputs, list | np.ndarray) and is_image_source(model, inputs[0]):
            photos = [read_image(as_image(image))[0] for image in inputs]
            self._view = view = self._view or ModelView(model, photos[0])
            return model.preprocess_batch(view.batch(np.stack([view.planes_of(photo) for photo in photos])))
        if isinstance(model, TextClassifier) and listed:
            return model.network_inputs(model.encode_ids(_texts(inputs)))
        if isinstance(model, Preprocessed) and model.input_kind != "image":
            inputs = call(model, model.preprocess_batch, inputs)
        return inputs.toarray() if hasattr(inputs, "toarray") else inputs

    def _tokens(self, batch: Batch) -> tuple[dict[str, Any], Any]:
        """A language model's inputs, and the tokens that its loss is on. With a label, that is the label's alone."""
        model: Any = self.model
        inputs, labels = batch
        if isinstance(inputs, list):
            if not isinstance(model, LanguageModel):
                raise InputError(f"{model.name} reads token ids. For text, pass the pair (model, tokenizer).")
            sequences, starts = [], []
            for row, text in enumerate(_texts(inputs)):
                prompt = model.encode(text, False, finished=labels is None)
                continuation = [] if labels is None else self._continuation(text, _continuation_text(labels[row]))
                if len(prompt.ids) > model.window:
                    self.notes.append(f"Texts were cut to the model's window of {model.window:,} tokens.")
                sequences.append([*prompt.ids[: model.window], *continuation])
                starts.append(len(prompt.ids) if continuation else 0)
            ids, mask = padded(sequences, 0)
            labels = np.where(np.arange(ids.shape[1]) < np.array(starts)[:, None], IGNORED, ids)
        else:
            ids = as_numpy(inputs.get("input_ids", ()) if isinstance(inputs, Mapping) else inputs)
            if ids.ndim != 2 or ids.dtype.kind not in "iu":
                raise InputError(
                    "A language model's examples are texts, (prompts, continuations) or items with input_ids. "
                    "Put messages through tokenizer.apply_chat_template first."
                )
            mask = np.ones_like(ids)
            if isinstance(inputs, Mapping):
                mask = as_numpy(inputs.get("attention_mask", mask))
            labels = ids if labels is None else as_numpy(labels)
            if labels.shape != ids.shape:
                raise InputError("A language model's labels are its token ids, with -100 where there is no loss.")
        targets = np.where(mask[:, 1:] * mask[:, :-1], labels[:, 1:], IGNORED)
        arguments = {"input_ids": ids, "attention_mask": mask}
        if hasattr(getattr(self.network.module, "config", None), "use_cache"):
            arguments["use_cache"] = np.array(False)  # a recurrent state is written in place, which spoils gradients
        return arguments, torch.as_tensor(targets, device=self.network.device).long()

    def __call__(self, batch: Batch) -> Outputs:
        size, device = count(batch.inputs), self.network.device
        if self.is_causal_lm:
            inputs, targets = self._tokens(batch)
            counted = targets != IGNORED
            # Counted from the end, since an adapter may put tokens of its own in front.
            logits = call(self.model, self.network.forward, inputs)[:, -1 - counted.shape[1] : -1][counted]
            outputs = Outputs(self.loss.scores(logits), targets[counted], counted.nonzero()[:, 0], size)
        else:
            scores = self.loss.scores(self._outputs(batch.inputs))
            outputs = Outputs(
                scores, self._targets(batch.labels, scores.detach()), torch.arange(size, device=device), size
            )
        if not outputs.scores.isfinite().all():
            raise ModelError(f"{self.model.name} returned NaN or infinity. Look for missing values in the examples.")
        return outputs

    def _targets(self, labels: Any, scores: torch.Tensor) -> torch.Tensor:
        if labels is None:
            if self.loss.kind == "squared" and not self.classes:
                raise InputError("A regressor's loss needs the true values. Pass test=(inputs, values).")
            if self.loss.kind == "sigmoid" and not self.one_hot:
                return (scores > 0).to(scores)
            places = scores.argmax(1)
        elif self.classes:
            places = torch.from_numpy(class_targets(labels, self.classes, self.model)).to(scores.device)
        else:
            return torch.from_numpy(numeric_targets(labels, scores.shape[1])).to(scores)
        if self.loss.kind == "softmax":
            return places
        return (one_hot(places.long(), scores.shape[1]) if self.one_hot else places[:, None]).to(scores)

    def losses(self, outputs: Outputs) -> torch.Tensor:
        values = self.loss.value(outputs.scores.detach(), outputs.targets)
        return values.new_zeros(outputs.size).index_add(0, outputs.examples, values)

    def answers(self, outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
        """The labels and the model's own answers."""
        scores, targets = as_numpy(outputs.scores), as_numpy(outputs.targets)
        if self.loss.kind == "softmax":
            return targets, scores.argmax(axis=1)
        if self.one_hot:
            return targets.argmax(axis=1), scores.argmax(axis=1)
        if self.classes:
            return targets[:, 0].astype(int), (scores[:, 0] > 0).astype(int)
        return targets, scores if self.loss.kind == "squared" else (scores > 0).astype(float)


def _assumed_loss(kind: str, classes: bool) -> str:
    """The note on a loss that was inferred. `classes` says that the labels allow either loss."""
    advice = ' If it was trained on the {0}, pass unmask.wrap(model, output="{1}") or --output-kind {1}.'
    if kind != "raw":
        return "The model was taken for a classifier, trained on the log loss." + advice.format("squared error", "raw")
    note = "The model was taken for a regressor, trained on the squared error."
    return note + advice.format("log loss", "logits") if classes else note


def _texts(inputs: list[Any]) -> list[str]:
    if wrong := [item for item in inputs if not isinstance(item, str)]:
        raise InputError(f"Among the texts is {str(wrong[0])[:40]!r}, which is not one. Fix it or leave it out.")
    return inputs


def _continuation_ids(model: Any, prompt: str, text: str) -> list[int]:
    return model.continuations(model.encode(prompt, False, finished=False), text, None)[0].tolist()


def _continuation_text(label: Any) -> str:
    if np.ndim(label) or pd.isna(label):
        raise InputError(f"Among the continuations is {str(label)[:40]}, which is not a text. Fix it or leave it out.")
    return str(label)
