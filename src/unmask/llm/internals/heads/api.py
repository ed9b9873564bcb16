"""Direct attribution: split a logit difference among the parts that write to the residual stream."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from unmask.llm.internals.architecture import Anatomy, is_linear
from unmask.llm.internals.heads.result import Heads
from unmask.llm.internals.hooks import Site, read, rows
from unmask.llm.internals.logit_difference import Contrast, contrast
from unmask.models.wrap import language_model


def heads(model: Any, prompt: Any, answer: Any, foil: Any = None) -> Heads:
    """What each head and MLP adds directly to the answer's logit, less the foil's or the mean logit.

    Norms keep the scale that they had in this run, which makes them linear.
    """
    handle = language_model(model)
    given = handle.prompt(prompt)
    followed = contrast(handle, given, answer, foil)
    with handle.session(), torch.no_grad():
        anatomy = Anatomy(handle)
        anatomy.insist(anatomy.tail and is_linear(anatomy.tail[-1]), "its last step is not an unembedding layer")
        modules = [*anatomy.tail, *(module for own in anatomy.branches for module in (*own.path, own.mlp))]
        sites = [anatomy.stream[0], *(Site(module, entering) for module in modules for entering in (True, False))]
        found, logits = read(handle, followed.after(given), sites, 1)
        parts = _writes(anatomy, found)
        for module in anatomy.tail[:-1]:
            parts = _through(anatomy, module, parts, found)
        values = _unembed(anatomy, parts, found, logits[0], followed).cpu().numpy()
    layers = values[1:-1].reshape(len(anatomy.blocks), -1)
    return Heads(
        prompt=given.text,
        aim=followed.aim,
        values=layers[:, :-1],
        mlps=layers[:, -1],
        embeddings=float(values[0]),
        biases=float(values[-1]),
        difference=float(followed(logits[0])),
        probability=float(logits[0].float().softmax(-1)[followed.answer]),
        model=handle.name,
    )


def _writes(anatomy: Anatomy, found: dict[Site, Tensor]) -> Tensor:
    """(parts, width): the embeddings; each layer's heads and MLP; last, here as in all that follows, the biases."""
    parts = [found[anatomy.stream[0]].float()]
    biases = torch.zeros_like(parts[0])
    for own in anatomy.branches:
        mixed = found[Site(own.path[0], True)].float()
        split = torch.block_diag(*mixed.reshape(anatomy.heads, 1, -1))
        written = torch.cat([split, torch.zeros_like(mixed)])
        for module in own.path:
            written = _through(anatomy, module, written, found)
        written = own.scales[0] * written.to(biases)
        parts += [written[:-1], own.scales[1] * found[Site(own.mlp)].to(biases)]
        biases += written[-1]
    return torch.cat([*parts, biases])


def _through(anatomy: Anatomy, module: Module, parts: Tensor, found: dict[Site, Tensor]) -> Tensor:
    """What becomes of each part of a linear layer's or a norm's input. The module itself is asked."""
    taken, given = found[Site(module, True)], found[Site(module)][0].float()
    parts = _rescaled(anatomy, parts, taken[0].float())
    bias = _apply(module, torch.zeros_like(taken), taken)[0]
    if is_linear(module):
        parts = _apply(module, parts, taken) - bias
    else:
        zigzag = 100.0 * (-1) ** torch.arange(taken.shape[1], device=taken.device)
        gain, level = _apply(module, torch.stack([zigzag, zigzag.abs()]), taken) - bias
        if level.norm() < gain.norm() / 2:  # a norm that centres its input makes nothing of a level one
            parts, zigzag = parts - parts.mean(1, keepdim=True), zigzag - zigzag.mean()
        parts = _rescaled(anatomy, parts * gain / zigzag, given - bias)
    parts[-1] += bias
    return parts


def _unembed(anatomy: Anatomy, parts: Tensor, found: dict[Site, Tensor], logits: Tensor, followed: Contrast) -> Tensor:
    head = anatomy.tail[-1]
    taken, raw = found[Site(head, True)], found[Site(head)][0].float()
    parts, bias = _rescaled(anatomy, parts, taken[0].float()), followed(_apply(head, torch.zeros_like(taken), taken)[0])
    values = torch.cat([followed(_apply(head, chunk, taken)) for chunk in parts.split(256)]) - bias
    values[-1] += bias
    adds = (values.sum() - followed(raw)).abs() <= anatomy.tolerance * (values.abs().sum() + raw.abs().max())
    anatomy.insist(adds, "the parts do not add up to its logit difference")
    if torch.equal(raw, logits.float()):
        return values
    # Logits that are then scaled or soft-capped keep their order, and the parts shrink with the difference.
    slope = followed(logits) / followed(raw)
    ordered = raw.shape == logits.shape and (logits[raw.argsort()].diff() >= -anatomy.tolerance).all()
    anatomy.insist(ordered and 0 < slope < torch.inf, "its last step reorders the logits; another foil may help")
    return values * slope


def _apply(module: Module, vectors: Tensor, like: Tensor) -> Tensor:
    return rows(module(vectors[None].to(like))).float()


def _rescaled(anatomy: Anatomy, parts: Tensor, whole: Tensor) -> Tensor:
    """The parts, times the one factor that makes them add up to what the model computed."""
    parts = parts.to(whole)
    total = parts.sum(0)
    factor = total @ whole / (total @ total).clamp(min=1e-30)
    anatomy.insist(anatomy.same(factor * total, whole), "the parts do not add up to its residual stream")
    return factor * parts
