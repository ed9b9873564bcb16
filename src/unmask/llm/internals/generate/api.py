"""What comes next: one token's distribution, and whole sequels."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch

from unmask.core import progress
from unmask.core.arguments import seed_of, temperature_of, whole_number
from unmask.core.fields import Raster
from unmask.llm.internals.generate.next_tokens import NextTokens
from unmask.llm.internals.generate.result import Generation, Sequel
from unmask.llm.token_text import spell, spell_text
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model
from unmask.numerics.softmax import log_softmax

_ALTERNATIVES = 5


def next_tokens(model: Any, prompt: Any, temperature: float = 1.0, top: int = 10) -> NextTokens:
    """The likeliest next tokens. Probabilities are shares of the whole vocabulary, not of those listed."""
    temperature, top, handle = temperature_of(temperature), whole_number("top", top), language_model(model)
    read = handle.prompt(prompt)
    with handle.session(), torch.no_grad():
        logits = handle.following(handle.run(read.ids[None]))
    order = np.argsort(-logits, kind="stable")
    return NextTokens(
        read.text, tuple(spell(handle, order[:top])), order[:top], Raster(logits[order]), temperature, handle.name
    )


def generate(model: Any, prompt: Any, length: int = 40, temperature: float = 1.0, seed: int = 0) -> Generation:
    """Write up to `length` tokens twice: always the likeliest token, and drawn at `temperature`.

    The model's own distribution is used, with none of the penalties or cut-offs in its generation settings.
    """
    length, seed = whole_number("length", length, 1, 4096), seed_of(seed)
    temperature, handle = temperature_of(temperature), language_model(model)
    read, rng = handle.prompt(prompt, room=1), np.random.default_rng(seed)

    def draw(logits: np.ndarray) -> Any:
        return rng.choice(len(logits), p=np.exp(log_softmax(logits, temperature)))

    with handle.session():
        greedy, sampled = (_write(handle, read.ids, length, choose) for choose in (np.argmax, draw))
    return Generation(read.text, greedy, sampled, temperature, seed, handle.name)


def _write(model: LanguageModel, ids: np.ndarray, length: int, choose: Callable[[np.ndarray], Any]) -> Sequel:
    written: list[int] = []
    chances, alternatives = [], []
    for token, logits in model.steps(ids, length, choose):
        progress.report("Writing" if choose is np.argmax else "Sampling", len(written), length)
        own = np.exp(log_softmax(logits, 1))
        best = torch.from_numpy(own).topk(_ALTERNATIVES).indices.numpy()
        written.append(token)
        chances.append(own[token])
        alternatives.append(tuple(zip(spell(model, best), own[best], strict=True)))
    stop: Literal["length", "window", "end"] = "length" if len(written) == length else "window"
    stop = "end" if written[-1] in model.ends else stop
    text, pieces = model.decode(written[: -1 if stop == "end" else None], ids), tuple(spell_text(model, written))
    return Sequel(text, pieces, np.array(written), np.array(chances), tuple(alternatives), stop)
