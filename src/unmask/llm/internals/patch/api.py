"""Activation patching: copy one activation of a clean run into a corrupted one, and see what comes back."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core import progress
from unmask.core.arguments import whole_number
from unmask.core.errors import InputError
from unmask.llm.internals.architecture import Architecture
from unmask.llm.internals.hooks import HookPoint, flatten_positions, hooked, run_with_cache
from unmask.llm.internals.logit_difference import LogitDifference, logit_difference
from unmask.llm.internals.patch.mean import MeanPatching
from unmask.llm.internals.patch.result import KINDS, Kind, Patching, Place
from unmask.llm.internals.prompt_set import is_prompt_set, prepare_each, run_each
from unmask.llm.token_text import token_labels
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model

_BATCH_TOKENS, _SPOT_CHECKS = 1024, 4


def patch(
    model: Any, clean: Any, corrupted: Any, answer: Any, foil: Any = None, method: str = "exact", budget: int = 4000
) -> Patching | MeanPatching:
    """The share of the clean prompt's logit difference that each activation restores in the corrupted run.

    "exact" runs the model once for each, and refuses to start if that is more than `budget` runs. "gradient" estimates
    them all from one backward pass, and tests its largest estimates, and the first changed embedding's, exactly.

    Lists of prompts give means, and `budget` holds for each pair. `answer` and `foil` are then one for all, or lists.
    """
    if method not in ("exact", "gradient"):
        raise InputError(f"method is 'exact' or 'gradient', not {str(method)[:60]!r}.")
    budget, lm = whole_number("budget", budget), language_model(model)

    def prepare(clean: Any, corrupted: Any, answer: Any, foil: Any) -> tuple[np.ndarray, np.ndarray, LogitDifference]:
        prompts = lm.prompt(clean), lm.prompt(corrupted)
        _require_aligned(lm, prompts[0].ids, prompts[1].ids)
        metric = logit_difference(lm, prompts[0], answer, foil)
        return metric.input_ids(prompts[0]), metric.input_ids(prompts[1]), metric

    if many := is_prompt_set(clean):
        cases = prepare_each(prepare, clean, corrupted=corrupted, answer=answer, foil=foil)
    else:
        cases = [prepare(clean, corrupted, answer, foil)]
    with lm.session():
        architecture = Architecture(lm)
        if method == "exact":
            _require_budget(architecture, cases, budget)
        run = partial(_patch_pair, architecture, method)
        return _mean(run, cases) if many else run(*cases[0])


class _NoGapError(InputError):
    """The two runs give the same logit difference, so no share of the gap is defined."""


def _mean(run: Callable[..., Patching], cases: Sequence[tuple[Any, ...]]) -> MeanPatching:
    def attempt(*case: Any) -> Patching | str:
        try:
            return run(*case)
        except _NoGapError as error:
            return str(error)

    outcomes = run_each(attempt, cases)
    skipped = tuple(place for place, outcome in enumerate(outcomes) if isinstance(outcome, str))
    if len(cases) - len(skipped) < 2:
        raise InputError(f"Fewer than two pairs can be patched. Prompt {skipped[0]} (from 0): {outcomes[skipped[0]]}")
    return MeanPatching(tuple(outcome for outcome in outcomes if isinstance(outcome, Patching)), skipped)


def _require_budget(architecture: Architecture, cases: Sequence[tuple[Any, ...]], budget: int) -> None:
    positions = max(len(clean) - int((clean != corrupted).argmax()) for clean, corrupted, _ in cases)
    if (runs := len(architecture.block_writes) * (positions + architecture.heads + 1)) > budget:
        raise InputError(
            f"Exact patching needs {runs:,} runs of the model{' for one pair' if len(cases) > 1 else ''}, and the "
            f"budget is {budget:,}. Use the method 'gradient', shorten the prompts, or raise the budget."
        )


def _patch_pair(
    architecture: Architecture, method: str, clean_ids: np.ndarray, corrupted_ids: np.ndarray, metric: LogitDifference
) -> Patching:
    lm, changed = architecture.model, np.flatnonzero(clean_ids != corrupted_ids).tolist()
    patcher, start = _Patcher(architecture, clean_ids, corrupted_ids, metric), changed[0]
    if method == "exact":
        effects, checks = patcher.patch_all(start), []
    else:
        effects = patcher.attribution_patching()
        places = [(kind, *cell) for kind in KINDS for cell in _largest(effects[kind])]
        # The gradient can miss a large effect altogether, most of all that of the changed embedding.
        if ("residual", 0, start) not in places:
            places.append(("residual", 0, start))
        checks = [(*place, value) for place, value in zip(places, patcher.exact(places), strict=True)]
    return Patching(
        clean=tuple(token_labels(lm, clean_ids)),
        corrupted=tuple(token_labels(lm, corrupted_ids)),
        aim=metric.aim,
        residual=effects["residual"],
        heads=effects["head"],
        mlps=effects["mlp"][:, 0],
        clean_difference=patcher.clean_difference,
        corrupted_difference=patcher.corrupted_difference,
        exact=method == "exact",
        checks=tuple(checks),
        model=lm.name,
        changed=tuple(changed),
    )


def _require_aligned(model: LanguageModel, clean_ids: np.ndarray, corrupted_ids: np.ndarray) -> None:
    shared = min(len(clean_ids), len(corrupted_ids))
    start = int(np.append(clean_ids[:shared] != corrupted_ids[:shared], True).argmax())
    if len(clean_ids) != len(corrupted_ids):
        clean, corrupted = token_labels(model, clean_ids), token_labels(model, corrupted_ids)
        raise InputError(
            f"The clean prompt has {len(clean):,} tokens and the corrupted one {len(corrupted):,}, but patching "
            f"matches them position by position. From position {start} they read {clean[start : start + 4]} "
            f"and {corrupted[start : start + 4]}. Swap in words with as many tokens; `tokens` shows the pieces."
        )
    if start == shared:
        raise InputError("The two prompts are the same. In the corrupted one, change what the answer depends on.")


def _largest(effects: np.ndarray) -> list[tuple[int, int]]:
    return [divmod(int(index), effects.shape[1]) for index in np.argsort(-np.abs(effects), axis=None)[:_SPOT_CHECKS]]


class _Patcher:
    """Runs the corrupted prompt with activations cached from the clean one."""

    def __init__(
        self, architecture: Architecture, clean_ids: np.ndarray, corrupted_ids: np.ndarray, metric: LogitDifference
    ) -> None:
        self.architecture, self.model = architecture, architecture.model
        self.ids, self.metric = corrupted_ids, metric
        self.points: dict[Kind, list[HookPoint]] = {
            "residual": architecture.residual_stream[:-1],
            "head": [HookPoint(block.path[0], is_input=True) for block in architecture.block_writes],
            "mlp": [HookPoint(block.mlp) for block in architecture.block_writes],
        }
        self.clean: dict[HookPoint, Tensor] = {}
        with (
            torch.no_grad(),
            hooked((point, partial(self._cache_hook, point)) for layers in self.points.values() for point in layers),
        ):
            logits = self.model.run(clean_ids[None]).logits[0, -1]
        self.clean_difference = float(metric(logits))
        self.corrupted_difference = float(metric(run_with_cache(self.model, corrupted_ids, [], 1)[1][0]))
        self.gap = self.clean_difference - self.corrupted_difference
        # An effect is a share of this gap, so rounding in the logits must be small beside it.
        noise = max(1e-4, 2 * torch.finfo(logits.dtype).eps * float(logits[metric.answer].abs()))
        if abs(self.gap) < 10 * noise:
            advice = " Or run the model in float32." if logits.element_size() < 4 else ""
            raise _NoGapError(
                f"The logit difference is {self.clean_difference:.4g} for the clean prompt and "
                f"{self.corrupted_difference:.4g} for the corrupted one: too close to tell from rounding. "
                f"Corrupt what the answer depends on.{advice}"
            )
        nothing, everything = self.exact(
            [("residual", 0, len(corrupted_ids)), ("residual", len(architecture.blocks) - 1, -1)]
        )
        calibrated = max(abs(nothing), abs(everything - 1)) <= 0.01 + noise / abs(self.gap)
        architecture.require(calibrated, "patching nothing does not give 0, or patching a whole layer does not give 1")

    def _cache_hook(self, point: HookPoint, tensor: Tensor) -> None:
        self.clean[point] = flatten_positions(tensor).clone()

    def patch_all(self, start: int) -> dict[Kind, np.ndarray]:
        """Every exact effect. Positions before `start` are skipped: the runs are the same there."""
        layers, widths = len(self.architecture.blocks), (len(self.ids), self.architecture.heads, 1)
        effects = {kind: np.zeros((layers, width)) for kind, width in zip(KINDS, widths, strict=True)}
        places = [(kind, layer, i) for kind in KINDS for layer, i in np.ndindex(effects[kind].shape)]
        places = [place for place in places if place[0] != "residual" or place[2] >= start]
        for (kind, layer, index), value in zip(places, self.exact(places), strict=True):
            effects[kind][layer, index] = value
        return effects

    @torch.no_grad()
    def exact(self, places: Sequence[Place]) -> list[float]:
        size, values = max(1, _BATCH_TOKENS // len(self.ids)), list[float]()
        for start in range(0, len(places), size):
            progress.report("Patching", start, len(places))
            batch = places[start : start + size]
            points = dict.fromkeys(self.points[kind][layer] for kind, layer, _ in batch)
            with hooked((point, partial(self._patch_hook, point, batch)) for point in points):
                logits = self.model.run(np.tile(self.ids, (len(batch), 1))).logits[:, -1]
            values += ((self.metric(logits) - self.corrupted_difference) / self.gap).tolist()
        return values

    def _patch_hook(self, point: HookPoint, batch: Sequence[Place], tensor: Tensor) -> Tensor:
        """Each row of the batch gets its own patch. Position -1 stands for all, and one past the end for none."""
        clean = self.clean[point]
        patched, width = tensor.reshape(len(batch), *clean.shape).clone(), clean.shape[1] // self.architecture.heads
        for row, (kind, layer, index) in enumerate(batch):
            if self.points[kind][layer] == point:
                where: Any = np.s_[:] if kind == "mlp" or index < 0 else np.s_[index : index + 1]
                where = np.s_[:, index * width : (index + 1) * width] if kind == "head" else where
                patched[row][where] = clean[where]
        return patched.reshape(tensor.shape)

    def attribution_patching(self) -> dict[Kind, np.ndarray]:
        """Estimate every effect as (clean - corrupted) times the corrupted run's gradient."""
        activations: dict[HookPoint, Tensor] = {}

        def hook(point: HookPoint, tensor: Tensor) -> Tensor:
            activations[point] = tensor if tensor.requires_grad else tensor.detach().requires_grad_()
            return activations[point].clone()  # what follows may work in place

        with torch.enable_grad(), hooked((point, partial(hook, point)) for point in self.clean):
            difference = self.metric(self.model.run(self.ids[None]).logits[0, -1])
            gradients = torch.autograd.grad(difference, list(activations.values()))
        gains = {}
        for (point, activation), gradient in zip(activations.items(), gradients, strict=True):
            change = self.clean[point].float() - flatten_positions(activation.detach()).float()
            gains[point] = (change * flatten_positions(gradient)).cpu() / self.gap
        pool = {
            "residual": lambda gain: gain.sum(1),
            "head": lambda gain: gain.sum(0).reshape(self.architecture.heads, -1).sum(1),
            "mlp": lambda gain: gain.sum()[None],
        }
        return {kind: np.stack([pool[kind](gains[point]).numpy() for point in self.points[kind]]) for kind in KINDS}
