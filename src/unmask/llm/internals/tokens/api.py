"""How a text becomes tokens, and where those lie among the embeddings."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cosine_similarity, normalize

from unmask.core.arguments import whole_number
from unmask.core.errors import ModelError
from unmask.llm.internals.architecture import Anatomy
from unmask.llm.internals.hooks import Site, rows, tapped
from unmask.llm.internals.tokens.result import Neighbours, Tokenization
from unmask.llm.token_text import spell, spell_text
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model
from unmask.numerics.projection import project_to_plane

_MAPPED, _AROUND = 4, 6  # tokens on the map, and neighbours of each


def tokens(model: Any, prompt: Any) -> Tokenization:
    """The pieces that the model reads, with their ids and their places in the text."""
    handle = language_model(model)
    read = handle.prompt(prompt)
    special = {id for id, own in handle.tokenizer.added_tokens_decoder.items() if own.special}
    spelled, marked = tuple(spell_text(handle, read.ids)), tuple(int(id) in special for id in read.ids)
    return Tokenization(read.text, spelled, read.ids, read.spans, marked, handle.window, handle.name)


def neighbours(model: Any, prompt: Any, top: int = 8) -> Neighbours:
    """For each distinct token that you wrote, those with the nearest embeddings by cosine; and what position adds."""
    handle = language_model(model)
    read, table = handle.prompt(prompt), handle.module.get_input_embeddings().weight.detach()[: len(handle.tokenizer)]
    top = whole_number("top", top, 1, min(100, len(table) - 1))
    written = [any(a < end and start < b for a, b in read.free) for start, end in read.spans]
    ids = np.array(list(dict.fromkeys(read.ids[written] if any(written) else read.ids)))
    with handle.session(), torch.no_grad():
        position = _position(handle, int(ids[-1]), min(max(len(read.ids), 32), handle.window, 1024))
    similarities, nearest = _nearest(table, ids, top)
    names = spell(handle, ids)
    featured = sorted(range(len(ids)), key=lambda row: -len(word) if (word := names[row].strip()).isalpha() else 0)
    groups = {int(ids[row]): row for row in featured[:_MAPPED]}
    for row in featured[:_MAPPED]:
        groups = dict.fromkeys(nearest[row, :_AROUND].tolist(), row) | groups
    points, stress = project_to_plane(normalize(table[list(groups)].float()).cpu().numpy())
    return Neighbours(
        tokens=tuple(names),
        ids=ids,
        nearest=tuple(tuple(spell(handle, row)) for row in nearest),
        nearest_ids=nearest,
        similarities=similarities,
        featured=tuple(sorted(featured[:12])),
        mapped=tuple(zip(spell(handle, groups), groups, groups.values(), strict=True)),
        points=points,
        stress=stress,
        position=position,
        model=handle.name,
    )


def _nearest(table: torch.Tensor, ids: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    values, indices = [], []
    for own in torch.as_tensor(ids, device=table.device).split(256):
        asked = normalize(table[own].float())
        cosines = torch.cat([asked @ normalize(chunk.float()).T for chunk in table.split(8192)], 1)
        best = cosines.scatter_(1, own[:, None], -2).topk(top)
        values.append(best.values)
        indices.append(best.indices)
    return torch.cat(values).cpu().numpy(), torch.cat(indices).cpu().numpy()


def _position(model: LanguageModel, token: int, length: int) -> np.ndarray | None:
    """One token at every position, as the first block gets it: each one's cosine with the last."""
    seen = []

    def stop(tensor: torch.Tensor) -> None:
        seen.append(rows(tensor).cpu().double())
        raise StopIteration

    with suppress(ModelError), suppress(StopIteration), tapped([(Site(Anatomy(model).blocks[0], True), stop)]):
        model.run(np.full((1, length), token))
    return cosine_similarity(seen[0], seen[0][-1:]).numpy() if seen else None
