"""A private copy of a Hugging Face tokenizer.

A fast tokenizer keeps the truncation and padding of its last call in its backend. A call of ours would reset them in
the middle of another thread's call, and either could fail with "Already borrowed".
"""

from contextlib import suppress
from copy import deepcopy
from typing import Any
from weakref import WeakKeyDictionary

#: A large vocabulary takes a second to copy, so copies are kept, by use, with the settings that they were made from.
_BACKENDS: WeakKeyDictionary[Any, dict[str, tuple[Any, Any]]] = WeakKeyDictionary()


def private_tokenizer(tokenizer: Any, use: str = "") -> Any:
    """Threads can share it, if all truncate and pad alike. By default none may; `use` names another way."""
    if not getattr(tokenizer, "is_fast", False):
        return tokenizer
    private = object.__new__(type(tokenizer))
    vars(private).update(vars(tokenizer))
    with suppress(Exception):  # a backend with a step in Python cannot be copied, and raises a bare Exception
        private._tokenizer = _backend(tokenizer, use)
    return private


def _backend(tokenizer: Any, use: str) -> Any:
    source = tokenizer.backend_tokenizer
    steps = source.normalizer, source.pre_tokenizer, source.post_processor, source.decoder
    states = [step.__getstate__() for step in steps if step is not None]
    settings = source, repr(source.get_added_tokens_decoder()), tokenizer.split_special_tokens, *states
    copies = _BACKENDS.setdefault(tokenizer, {})
    if (known := copies.get(use)) is None or known[0] != settings:
        backend = deepcopy(source)
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = tokenizer.split_special_tokens
        copies[use] = known = settings, backend
    return known[1]
