"""Tokens as text. One that holds only some of a character's bytes shows as such."""

import re
from collections.abc import Iterable
from contextlib import suppress

from unmask.models.huggingface.causal_lm import LanguageModel

# Byte-level vocabularies write a printable byte as itself, and number the others from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE}
_BYTES |= {chr(256 + place): byte for place, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))}


def token_strings(model: LanguageModel, ids: Iterable[int]) -> list[str]:
    """Each token alone. Bytes that are no whole character read as in `\\xe2\\x80`."""
    return [piece.decode(errors="backslashreplace") for piece in _bytes(model, ids)]


def token_labels(model: LanguageModel, ids: Iterable[int]) -> list[str]:
    """Tokens in a row. Those that make a character between them read as in `😀[1/2]`, `😀[2/2]`."""
    pieces, labels = _bytes(model, ids), list[str]()
    while (start := len(labels)) < len(pieces):
        for size in range(1, 9):
            with suppress(UnicodeDecodeError):
                text = b"".join(pieces[start : start + size]).decode()
                labels += [text] if size == 1 else [f"{text}[{part + 1}/{size}]" for part in range(size)]
                break
        else:
            labels.append(pieces[start].decode(errors="backslashreplace"))
    return labels


def _bytes(model: LanguageModel, ids: Iterable[int]) -> list[bytes]:
    before = model.tokenizer("a", add_special_tokens=False)["input_ids"]  # or a leading space may be dropped
    pieces = []
    for token in map(int, ids):
        if (entry := model.tokenizer.convert_ids_to_tokens(token)) is None:  # a padded table has unused rows
            pieces.append(f"<unused {token}>".encode())
        elif "\ufffd" in (text := model.decode([token], before)) and re.fullmatch("<0x[0-9A-F]{2}>", entry):
            pieces.append(bytes.fromhex(entry[3:5]))
        elif "\ufffd" in text and _BYTES.keys() >= set(entry):
            pieces.append(bytes(_BYTES[letter] for letter in entry))
        else:
            pieces.append((text or entry).encode())
    return pieces
