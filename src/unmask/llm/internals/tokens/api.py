"""How a text becomes tokens, and where those lie among the embeddings."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cosine_similarity, normalize

from unmask.core.arguments import whole_number
from unmask.core.errors import ModelError
from unmask.llm.internals.architecture import Architecture
from unmask.llm.internals.hooks import HookPoint, flatten_positions, hooked
from unmask.llm.internals.tokens.result import Neighbours, Tokenization
from unmask.llm.token_text import token_labels, token_strings
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model
from unmask.numerics.projection import project_to_plane

_MAPPED, _AROUND = 4, 6  # tokens on the map, and neighbours of each


def tokens(model: Any, prompt: Any) -> Tokenization:
    """The pieces that the model reads, with their ids and their places in the text."""
    lm = language_model(model)
    encoded = lm.prompt(prompt)
    special = {id for id, token in lm.tokenizer.added_tokens_decoder.items() if token.special}
    labels, is_special = tuple(token_labels(lm, encoded.ids)), tuple(int(id) in special for id in encoded.ids)
    return Tokenization(encoded.text, labels, encoded.ids, encoded.spans, is_special, lm.window, lm.name)


def neighbours(model: Any, prompt: Any, top: int = 8) -> Neighbours:
    """For each distinct token that you wrote, those with the nearest embeddings by cosine; and what position adds."""
    lm = language_model(model)
    lm.network.require_weights("neighbours", lm.module.get_input_embeddings())
    encoded, embeddings = lm.prompt(prompt), lm.module.get_input_embeddings().weight.detach()[: len(lm.tokenizer)]
    top = whole_number("top", top, 1, min(100, len(embeddings) - 1))
    from_user = [any(a < end and start < b for a, b in encoded.free) for start, end in encoded.spans]
    ids = np.array(list(dict.fromkeys(encoded.ids[from_user] if any(from_user) else encoded.ids)))
    with lm.session(), torch.no_grad():
        position = _position_similarity(lm, int(ids[-1]), min(max(len(encoded.ids), 32), lm.window, 1024))
    similarities, nearest = _nearest(embeddings, ids, top)
    names = token_strings(lm, ids)
    featured = sorted(range(len(ids)), key=lambda row: -len(word) if (word := names[row].strip()).isalpha() else 0)
    groups = {int(ids[row]): row for row in featured[:_MAPPED]}
    for row in featured[:_MAPPED]:
        groups = dict.fromkeys(nearest[row, :_AROUND].tolist(), row) | groups
    points, stress = project_to_plane(normalize(embeddings[list(groups)].float()).cpu().numpy())
    return Neighbours(
        tokens=tuple(names),
        ids=ids,
        nearest=tuple(tuple(token_strings(lm, row)) for row in nearest),
        nearest_ids=nearest,
        similarities=similarities,
        featured=tuple(sorted(featured[:12])),
        mapped=tuple(zip(token_strings(lm, groups), groups, groups.values(), strict=True)),
        points=points,
        stress=stress,
        position=position,
        model=lm.name,
    )


def _nearest(embeddings: torch.Tensor, ids: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    values, indices = [], []
    for batch in torch.as_tensor(ids, device=embeddings.device).split(256):
        queries = normalize(embeddings[batch].float())
        cosines = torch.cat([queries @ normalize(chunk.float()).T for chunk in embeddings.split(8192)], 1)
        best = cosines.scatter_(1, batch[:, None], -2).topk(top)
        values.append(best.values)
        indices.append(best.indices)
    return torch.cat(values).cpu().numpy(), torch.cat(indices).cpu().numpy()


def _position_similarity(model: LanguageModel, token: int, length: int) -> np.ndarray | None:
    """One token at every position, as the first block gets it: each one's cosine with the last."""
    activations = []

    def stop(tensor: torch.Tensor) -> None:
        activations.append(flatten_positions(tensor).cpu().double())
        raise StopIteration

    with (
        suppress(ModelError),
        suppress(StopIteration),
        hooked([(HookPoint(Architecture(model).blocks[0], True), stop)]),
    ):
        model.run(np.full((1, length), token))
    return cosine_similarity(activations[0], activations[0][-1:]).numpy() if activations else None
