"""Number a result's parts as the user's list of documents, though blank and fixed ones were not traced."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.llm.trust.sources.claims import Citation
from unmask.llm.trust.sources.request import Request
from unmask.llm.trust.sources.result import Sources


def with_every_document(result: Sources, request: Request, positions: Sequence[int | None]) -> Sources:
    """`positions` has each of `result.passages`' place among the request's documents, or None if it is none of them."""
    documents = tuple(request.text[a:b] for a, b in request.documents or ())
    traced = np.array(positions[: len(result.parts)])
    if len(traced) == len(documents):
        return result
    others = [passage for passage, position in enumerate(positions) if position is None]
    new = [len(documents) + others.index(i) if position is None else position for i, position in enumerate(positions)]

    def spread(values: np.ndarray | None) -> Any:
        if values is None:
            return None
        wide = np.zeros(len(documents))
        wide[traced] = values
        return wide

    def moved(passages: Iterable[int] | None) -> Any:
        return None if passages is None else tuple(new[passage] for passage in passages)

    def cited(citations: Iterable[Citation] | None) -> Any:
        return None if citations is None else tuple(replace(each, source=new[each.source]) for each in citations)

    claims = tuple(
        replace(
            claim,
            values=spread(claim.values),
            sources=moved(claim.sources),
            supporting=moved(claim.supporting),
            contradicting=moved(claim.contradicting),
            undecided=moved(claim.undecided),
            variant=claim.variant and replace(claim.variant, removed=moved(claim.variant.removed)),
        )
        for claim in result.claims
    )
    return replace(  # every part has the same origin, "document"
        result,
        parts=documents,
        spans=result.spans and tuple(request.documents or ()),
        held=tuple(i for i, document in enumerate(documents) if document and i not in traced),
        fixed=tuple(result.passages[passage] for passage in others),
        origins=result.origins and result.origins[:1] * len(documents) + tuple(result.origins[i] for i in others),
        values=spread(result.values),
        errors=spread(result.errors),
        pairs=tuple((new[i], new[j], value) for i, j, value in result.pairs),
        sufficient=moved(result.sufficient),
        necessary=moved(result.necessary),
        confirmed=moved(result.confirmed),
        redundant=tuple(map(moved, result.redundant)),
        citations=cited(result.citations),
        pieces=tuple(replace(p, values=spread(p.values), citations=cited(p.citations)) for p in result.pieces),
        claims=claims,
    )
