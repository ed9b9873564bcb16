"""What comes next: one token's distribution, and whole sequels."""

from numbers import Real
from typing import Any, Literal

import numpy as np
import torch

from unmask.core import progress
from unmask.core.errors import InputError
from unmask.llm.contrast import whole_number
from unmask.llm.spelling import spell, spell_text
from unmask.models.language import LanguageModel
from unmask.models.wrap import language_model
from unmask.results.fields import Raster
from unmask.results.llm.generation import Generation, Sequel
from unmask.results.llm.next_tokens import NextTokens, log_softmax

_ALTERNATIVES = 5


def next_tokens(model: Any, prompt: Any, temperature: float = 1.0, top: int = 10) -> NextTokens:
    """The likeliest next tokens. Probabilities are shares of the whole vocabulary, not of those listed."""
    temperature, top, handle = _temperature(temperature), whole_number("top", top), language_model(model)
    read = handle.prompt(prompt)
    with handle.session(), torch.no_grad():
        logits = _last(handle.run(read.ids[None]))
    order = np.argsort(-logits, kind="stable")
    return NextTokens(
        read.text, tuple(spell(handle, order[:top])), order[:top], Raster(logits[order]), temperature, handle.name
    )


def generate(model: Any, prompt: Any, length: int = 40, temperature: float = 1.0, seed: int = 0) -> Generation:
    """Write up to `length` tokens twice: always the likeliest token, and drawn at `temperature`.

    The model's own distribution is used, with none of the penalties or cut-offs in its generation settings.
    """
    length, seed = whole_number("length", length, 1, 4096), whole_number("seed", seed, 0)
    temperature, handle = _temperature(temperature), language_model(model)
    read, rng = handle.prompt(prompt, room=1), np.random.default_rng(seed)
    with handle.session(), torch.no_grad():
        greedy, sampled = _write(handle, read.ids, length, 0, None), _write(handle, read.ids, length, temperature, rng)
    return Generation(read.text, greedy, sampled, temperature, seed, handle.name)


def _write(
    model: LanguageModel, ids: np.ndarray, length: int, temperature: float, rng: np.random.Generator | None
) -> Sequel:
    written: list[int] = []
    chances, alternatives, cache = [], [], None
    stop: Literal["length", "window", "end"] = "length" if len(ids) + length <= model.window else "window"
    for step in range(most := min(length, model.window - len(ids))):
        progress.report("Writing" if rng is None else "Sampling", step, most)
        output = model.run([[*ids, *written] if cache is None else written[-1:]], 1, cache, use_cache=True)
        cache, logits = model.cache_of(output), _last(output)
        own = np.exp(log_softmax(logits, 1))
        token = logits.argmax() if rng is None else rng.choice(len(own), p=np.exp(log_softmax(logits, temperature)))
        best = torch.from_numpy(own).topk(_ALTERNATIVES).indices.numpy()
        written.append(int(token))
        chances.append(own[token])
        alternatives.append(tuple(zip(spell(model, best), own[best], strict=True)))
        if written[-1] in model.ends:
            stop = "end"
            break
    text, pieces = model.decode(written[: -1 if stop == "end" else None], ids), tuple(spell_text(model, written))
    return Sequel(text, pieces, np.array(written), np.array(chances), tuple(alternatives), stop)


def _last(output: Any) -> np.ndarray:
    """A token that the model rules out keeps a finite logit, which a result can hold."""
    return output.logits[0, -1].float().clamp(min=-1e30).cpu().numpy()


def _temperature(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1000:
        raise InputError(f"temperature must be a number from 0 to 1,000, not {str(value)[:60]}. The model's own is 1.")
    return float(value)
