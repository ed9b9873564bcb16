"""The next token's distribution, and greedy and sampled continuations."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch

from unmask.core import progress
from unmask.core.arguments import seed_of, temperature_of, whole_number
from unmask.core.fields import Raster
from unmask.llm.internals.generate.next_tokens import NextTokens
from unmask.llm.internals.generate.result import Generation, Sequel
from unmask.llm.token_text import token_labels, token_strings
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model
from unmask.numerics.softmax import log_softmax

_ALTERNATIVES = 5


def next_tokens(model: Any, prompt: Any, temperature: float = 1.0, top: int = 10) -> NextTokens:
    """The likeliest next tokens. Probabilities are shares of the whole vocabulary, not of those listed."""
    temperature, top, lm = temperature_of(temperature), whole_number("top", top), language_model(model)
    encoded = lm.prompt(prompt)
    with lm.session(), torch.no_grad():
        logits = lm.next_token_logits(lm.run(encoded.ids[None]))
    order = np.argsort(-logits, kind="stable")
    return NextTokens(
        encoded.text, tuple(token_strings(lm, order[:top])), order[:top], Raster(logits[order]), temperature, lm.name
    )


def generate(model: Any, prompt: Any, length: int = 40, temperature: float = 1.0, seed: int = 0) -> Generation:
    """Write up to `length` tokens twice: always the likeliest token, and drawn at `temperature`.

    The model's own distribution is used, with none of the penalties or cut-offs in its generation settings.
    """
    length, seed = whole_number("length", length, 1, 4096), seed_of(seed)
    temperature, lm = temperature_of(temperature), language_model(model)
    encoded, rng = lm.prompt(prompt, room=1), np.random.default_rng(seed)

    def sample(logits: np.ndarray) -> Any:
        return rng.choice(len(logits), p=np.exp(log_softmax(logits, temperature)))

    with lm.session():
        greedy, sampled = (_decode(lm, encoded.ids, length, choose) for choose in (np.argmax, sample))
    return Generation(encoded.text, greedy, sampled, temperature, seed, lm.name)


def _decode(model: LanguageModel, ids: np.ndarray, length: int, choose: Callable[[np.ndarray], Any]) -> Sequel:
    generated: list[int] = []
    probabilities, alternatives = [], []
    for token, logits in model.generate_with_logits(ids, length, choose):
        progress.report("Writing" if choose is np.argmax else "Sampling", len(generated), length)
        distribution = np.exp(log_softmax(logits, 1))
        best = torch.from_numpy(distribution).topk(_ALTERNATIVES).indices.numpy()
        generated.append(token)
        probabilities.append(distribution[token])
        alternatives.append(tuple(zip(token_strings(model, best), distribution[best], strict=True)))
    stop: Literal["length", "window", "end"] = "length" if len(generated) == length else "window"
    stop = "end" if generated[-1] in model.end_tokens else stop
    text, pieces = model.decode(generated[: -1 if stop == "end" else None], ids), tuple(token_labels(model, generated))
    return Sequel(text, pieces, np.array(generated), np.array(probabilities), tuple(alternatives), stop)
