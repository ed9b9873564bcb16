"""Follow one prompt through a model."""

from collections.abc import Callable
from typing import Any

from unmask.core.errors import UnmaskError
from unmask.llm.internals.attention.api import attention
from unmask.llm.internals.generate.api import generate, next_tokens
from unmask.llm.internals.inspect.result import Inspection
from unmask.llm.internals.lens.api import lens
from unmask.llm.internals.tokens.api import neighbours, tokens
from unmask.models.wrap import language_model


def inspect(model: Any, prompt: Any, length: int = 40, temperature: float = 1.0, seed: int = 0) -> Inspection:
    """Tokens, neighbours, attention, lens, next token and continuations, for one page.

    A view that this model or prompt does not allow is left out, and the result says why.
    """
    lm, notes = language_model(model), []

    def optional(view: Callable[..., Any], **options: Any) -> Any:
        try:
            return view(lm, prompt, **options)
        except UnmaskError as error:
            notes.append(f"No {view.__name__}. {error}")
            return None

    tokenization, distribution = tokens(lm, prompt), next_tokens(lm, prompt, temperature)
    if len(tokenization.ids) < lm.window:
        generation = generate(lm, prompt, length, temperature, seed)
    else:
        generation = None
        notes.append("The prompt fills the window, so there is no room to write more.")
    internals = optional(neighbours), optional(attention, seed=seed), optional(lens)
    return Inspection(tokenization, *internals, distribution, generation, tuple(notes))
