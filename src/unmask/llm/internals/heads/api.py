"""Direct logit attribution: split a logit difference among the components that write to the residual stream."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from unmask.core.tokens import Prompt
from unmask.llm.internals.architecture import Architecture, has_weight_matrix
from unmask.llm.internals.heads.mean import MeanHeads
from unmask.llm.internals.heads.result import Heads
from unmask.llm.internals.hooks import Cache, HookPoint, flatten_positions, run_with_cache
from unmask.llm.internals.logit_difference import LogitDifference, logit_difference
from unmask.llm.internals.prompt_set import is_prompt_set, prepare_each, run_each
from unmask.models.wrap import language_model


def heads(model: Any, prompt: Any, answer: Any, foil: Any = None) -> Heads | MeanHeads:
    """What each head and MLP adds directly to the answer's logit, less the foil's or the mean logit.

    Norms keep the scale that they had in this run, which makes them linear. A list of prompts gives means; `answer`
    and `foil` are then one for all, or lists.
    """
    lm = language_model(model)

    def prepare(prompt: Any, answer: Any, foil: Any) -> tuple[Prompt, LogitDifference]:
        return (encoded := lm.prompt(prompt)), logit_difference(lm, encoded, answer, foil)

    many = is_prompt_set(prompt)
    cases = prepare_each(prepare, prompt, answer=answer, foil=foil) if many else [prepare(prompt, answer, foil)]
    with lm.session(), torch.no_grad():
        attribute = partial(_attribute, Architecture(lm))
        return MeanHeads(run_each(attribute, cases)) if many else attribute(*cases[0])


def _attribute(architecture: Architecture, encoded: Prompt, metric: LogitDifference) -> Heads:
    lm = architecture.model
    final = architecture.final_modules
    architecture.require(final and has_weight_matrix(final[-1]), "its last step is not an unembedding layer")
    modules = final + [module for block in architecture.block_writes for module in (*block.path, block.mlp)]
    points = [architecture.residual_stream[0]]
    points += [HookPoint(module, is_input) for module in modules for is_input in (True, False)]
    cache, logits = run_with_cache(lm, metric.input_ids(encoded), points, 1)
    components = _decompose_residual(architecture, cache)
    for module in final[:-1]:
        components = _propagate(architecture, module, components, cache)
    values = _unembed(architecture, components, cache, logits[0], metric).cpu().numpy()
    layers = values[1:-1].reshape(len(architecture.blocks), -1)
    return Heads(
        prompt=encoded.text,
        aim=metric.aim,
        values=layers[:, :-1],
        mlps=layers[:, -1],
        embeddings=float(values[0]),
        biases=float(values[-1]),
        difference=float(metric(logits[0])),
        probability=float(logits[0].float().softmax(-1)[metric.answer]),
        model=lm.name,
    )


def _decompose_residual(architecture: Architecture, cache: Cache) -> Tensor:
    """(components, width): the embeddings, each layer's heads and MLP, and last the biases."""
    components = [cache[architecture.residual_stream[0]].float()]
    biases = torch.zeros_like(components[0])
    for block in architecture.block_writes:
        head_outputs = cache[HookPoint(block.path[0], True)].float()
        per_head = torch.block_diag(*head_outputs.reshape(architecture.heads, 1, -1))
        written = torch.cat([per_head, torch.zeros_like(head_outputs)])
        for module in block.path:
            written = _propagate(architecture, module, written, cache)
        written = block.scales[0] * written.to(biases)
        components += [written[:-1], block.scales[1] * cache[HookPoint(block.mlp)].to(biases)]
        biases += written[-1]
    return torch.cat([*components, biases])


def _propagate(architecture: Architecture, module: Module, components: Tensor, cache: Cache) -> Tensor:
    """Pass each component through a linear layer, or through a norm whose scale is frozen."""
    module_input, module_output = cache[HookPoint(module, True)], cache[HookPoint(module)][0].float()
    components = _rescaled(architecture, components, module_input[0].float())
    bias = _apply(module, torch.zeros_like(module_input), module_input)[0]
    if has_weight_matrix(module):
        components = _apply(module, components, module_input) - bias
    else:
        alternating = 100.0 * (-1) ** torch.arange(module_input.shape[1], device=module_input.device)
        gain, constant = _apply(module, torch.stack([alternating, alternating.abs()]), module_input) - bias
        if constant.norm() < gain.norm() / 2:  # a norm that centres its input maps a constant vector to zero
            components, alternating = components - components.mean(1, keepdim=True), alternating - alternating.mean()
        components = _rescaled(architecture, components * gain / alternating, module_output - bias)
    components[-1] += bias
    return components


def _unembed(
    architecture: Architecture, components: Tensor, cache: Cache, logits: Tensor, metric: LogitDifference
) -> Tensor:
    head = architecture.final_modules[-1]
    module_input, uncapped = cache[HookPoint(head, True)], cache[HookPoint(head)][0].float()
    components = _rescaled(architecture, components, module_input[0].float())
    bias = metric(_apply(head, torch.zeros_like(module_input), module_input)[0])
    values = torch.cat([metric(_apply(head, chunk, module_input)) for chunk in components.split(256)]) - bias
    values[-1] += bias
    complete = (values.sum() - metric(uncapped)).abs() <= architecture.tolerance * (
        values.abs().sum() + uncapped.abs().max()
    )
    architecture.require(complete, "the parts do not add up to its logit difference")
    if torch.equal(uncapped, logits.float()):
        return values
    # Logits that are then scaled or soft-capped keep their order, and the parts shrink with the difference.
    slope = metric(logits) / metric(uncapped)
    ordered = uncapped.shape == logits.shape and (logits[uncapped.argsort()].diff() >= -architecture.tolerance).all()
    architecture.require(ordered and 0 < slope < torch.inf, "its last step reorders the logits; another foil may help")
    return values * slope


def _apply(module: Module, vectors: Tensor, like: Tensor) -> Tensor:
    return flatten_positions(module(vectors[None].to(like))).float()


def _rescaled(architecture: Architecture, components: Tensor, whole: Tensor) -> Tensor:
    """The components, times the one factor that makes them add up to what the model computed."""
    components = components.to(whole)
    total = components.sum(0)
    factor = total @ whole / (total @ total).clamp(min=1e-30)
    architecture.require(architecture.is_close(factor * total, whole), "the parts do not add up to its residual stream")
    return factor * components
