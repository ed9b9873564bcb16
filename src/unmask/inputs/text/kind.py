"""Texts, pairs of texts, and a language model's prompts."""

from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.protocols import Generative, Tokenizing, takes_text_pairs
from unmask.inputs.array.kind import ArrayEdits
from unmask.inputs.base import InputKind
from unmask.inputs.dataset import Dataset
from unmask.inputs.edits import Edits
from unmask.inputs.sequences import join_with_training
from unmask.inputs.text.edits import TextEdits, refuse_token_edits
from unmask.inputs.text.parts import TextParts, text_parts
from unmask.inputs.text.prompt_parts import PromptParts
from unmask.inputs.text.token_parts import EncodedTextParts
from unmask.inputs.text.validation import refuse_blanks, refuse_pair


class TextKind(InputKind):
    name, precedence = "text", 40

    def recognizes(self, model: Model, x: Any, background: Any, unit: Any) -> bool:
        return isinstance(x, str) or model.input_kind == "text"

    def split(self, model: Model, x: Any, background: Any, unit: Any) -> Parts:
        if isinstance(model, Generative):
            return PromptParts(model.prompt(x), background, unit)
        if isinstance(x, list | tuple | np.ndarray | pd.Series) and np.shape(x) == (1,):
            x = next(iter(x))
        if isinstance(model, Tokenizing) and (encoded := model.encode_input(x)):
            return EncodedTextParts(model, encoded, background, unit)
        if not isinstance(x, str):
            forms = "one string or a pair of them" if takes_text_pairs(model) else "one string"
            raise InputError(f"{model.name} reads text. Pass {forms}, not a {type(x).__name__}.")
        if model.schema and model.input_kind != "text":
            raise InputError(f"{model.name} reads rows of a table, not a text. Pass a row.")
        return text_parts(model, str(x), background, unit)

    def prepare_many(self, model: Model, items: Any, background: Any) -> Any:
        if model.input_kind == "text":
            refuse_blanks(items)
        return background

    def make_dataset(self, model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Dataset:
        from unmask.inputs.text.dataset import TextDataset  # only an audit pays for its imports

        texts, size = join_with_training(model, inputs, train)
        refuse_pair(texts[0], "an audit")
        return TextDataset(texts, size)

    def make_edits(self, model: Model, x: Any, data: Any, fill: Any, unit: Any, swaps: Any) -> Edits:
        if isinstance(model, Generative):
            raise InputError(
                f"{model.name} continues a text, and has no class to change. Pass a function from a list of "
                "texts to the probability of the answer that you care about."
            )
        refuse_token_edits(unit)
        parts = self.make_parts(model, x, fill, unit)
        if isinstance(parts, TextParts):
            return TextEdits(parts, swaps, data)
        return ArrayEdits(parts, swaps)  # of token ids


KIND = TextKind()
