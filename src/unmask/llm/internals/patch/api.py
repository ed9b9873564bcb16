"""Activation patching: copy one activation of a clean run into a corrupted one, and see what comes back."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core import progress
from unmask.core.arguments import whole_number
from unmask.core.errors import InputError
from unmask.llm.internals.architecture import Anatomy
from unmask.llm.internals.hooks import Site, read, rows, tapped
from unmask.llm.internals.logit_difference import Contrast, contrast
from unmask.llm.internals.patch.result import KINDS, Kind, Patching
from unmask.llm.token_text import spell_text
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model

#: The kind of activation, its layer, and the position or head.
Place = tuple[Kind, int, int]
_BATCH_TOKENS, _SPOT_CHECKS = 1024, 4


def patch(
    model: Any, clean: Any, corrupted: Any, answer: Any, foil: Any = None, method: str = "exact", budget: int = 4000
) -> Patching:
    """The share of the clean prompt's logit difference that each activation restores in the corrupted run.

    "exact" runs the model once for each, and refuses to start if that is more than `budget` runs. "gradient" estimates
    them all from one backward pass, and tests its largest estimates, and the first changed embedding's, exactly.
    """
    if method not in ("exact", "gradient"):
        raise InputError(f"method is 'exact' or 'gradient', not {str(method)[:60]!r}.")
    budget, handle = whole_number("budget", budget), language_model(model)
    prompts = handle.prompt(clean), handle.prompt(corrupted)
    start = _first_difference(handle, prompts[0].ids, prompts[1].ids)
    followed = contrast(handle, prompts[0], answer, foil)
    good, bad = map(followed.after, prompts)
    with handle.session():
        bench = _Bench(Anatomy(handle), good, bad, followed)
        if method == "exact":
            effects, checks = bench.every(start, budget), []
        else:
            effects = bench.estimate()
            places = [(kind, *own) for kind in KINDS for own in _largest(effects[kind])]
            # The gradient can miss a large effect altogether, most of all that of the changed embedding.
            places += [("residual", 0, start)] * (("residual", 0, start) not in places)
            checks = [(*place, value) for place, value in zip(places, bench.exact(places), strict=True)]
    return Patching(
        clean=tuple(spell_text(handle, good)),
        corrupted=tuple(spell_text(handle, bad)),
        aim=followed.aim,
        residual=effects["residual"],
        heads=effects["head"],
        mlps=effects["mlp"][:, 0],
        clean_difference=bench.high,
        corrupted_difference=bench.low,
        exact=method == "exact",
        checks=tuple(checks),
        model=handle.name,
    )


def _first_difference(model: LanguageModel, good: np.ndarray, bad: np.ndarray) -> int:
    shared = min(len(good), len(bad))
    start = int(np.append(good[:shared] != bad[:shared], True).argmax())
    if len(good) != len(bad):
        clean, corrupted = spell_text(model, good), spell_text(model, bad)
        raise InputError(
            f"The clean prompt has {len(good):,} tokens and the corrupted one {len(bad):,}, but patching matches them "
            f"position by position. From position {start} they read {clean[start : start + 4]} and "
            f"{corrupted[start : start + 4]}. Swap in words with as many tokens; `tokens` shows the pieces."
        )
    if start == shared:
        raise InputError("The two prompts are the same. In the corrupted one, change what the answer depends on.")
    return start


def _largest(effects: np.ndarray) -> list[tuple[int, int]]:
    return [divmod(int(own), effects.shape[1]) for own in np.argsort(-np.abs(effects), axis=None)[:_SPOT_CHECKS]]


class _Bench:
    """The two runs, and the sites where one can be copied into the other."""

    def __init__(self, anatomy: Anatomy, good: np.ndarray, bad: np.ndarray, followed: Contrast) -> None:
        self.anatomy, self.model, self.ids, self.followed = anatomy, anatomy.model, bad, followed
        self.sites: dict[Kind, list[Site]] = {
            "residual": anatomy.stream[:-1],
            "head": [Site(own.path[0], entering=True) for own in anatomy.branches],
            "mlp": [Site(own.mlp) for own in anatomy.branches],
        }
        self.clean: dict[Site, Tensor] = {}
        with torch.no_grad(), tapped((site, partial(self._keep, site)) for own in self.sites.values() for site in own):
            logits = self.model.run(good[None]).logits[0, -1]
        self.high, self.low = float(followed(logits)), float(followed(read(self.model, bad, [], 1)[1][0]))
        # An effect is a share of this gap, so rounding in the logits must be small beside it.
        noise = max(1e-4, 2 * torch.finfo(logits.dtype).eps * float(logits[followed.answer].abs()))
        if abs(self.high - self.low) < 10 * noise:
            raise InputError(
                f"The logit difference is {self.high:.4g} for the clean prompt and {self.low:.4g} for the corrupted "
                "one: too close to tell from rounding. Corrupt what the answer depends on."
                + " Or run the model in float32."
                * (logits.element_size() < 4)
            )
        nothing, everything = self.exact([("residual", 0, len(bad)), ("residual", len(anatomy.blocks) - 1, -1)])
        sound = max(abs(nothing), abs(everything - 1)) <= 0.01 + noise / abs(self.high - self.low)
        anatomy.insist(sound, "patching nothing does not give 0, or patching a whole layer does not give 1")

    def _keep(self, site: Site, tensor: Tensor) -> None:
        self.clean[site] = rows(tensor).clone()

    def every(self, start: int, budget: int) -> dict[Kind, np.ndarray]:
        """Before position `start` the runs are the same, so a patch there does nothing."""
        layers, widths = len(self.anatomy.blocks), (len(self.ids), self.anatomy.heads, 1)
        effects = {kind: np.zeros((layers, width)) for kind, width in zip(KINDS, widths, strict=True)}
        places = [(kind, layer, i) for kind in KINDS for layer, i in np.ndindex(effects[kind].shape)]
        places = [place for place in places if place[0] != "residual" or place[2] >= start]
        if len(places) > budget:
            raise InputError(
                f"Exact patching needs {len(places):,} runs of the model, and the budget is {budget:,}. "
                "Use the method 'gradient', shorten the prompts, or raise the budget."
            )
        for (kind, layer, index), value in zip(places, self.exact(places), strict=True):
            effects[kind][layer, index] = value
        return effects

    @torch.no_grad()
    def exact(self, places: Sequence[Place]) -> list[float]:
        size, values = max(1, _BATCH_TOKENS // len(self.ids)), list[float]()
        for start in range(0, len(places), size):
            progress.report("Patching", start, len(places))
            batch = places[start : start + size]
            sites = dict.fromkeys(self.sites[kind][layer] for kind, layer, _ in batch)
            with tapped((site, partial(self._copy, site, batch)) for site in sites):
                logits = self.model.run(np.tile(self.ids, (len(batch), 1))).logits[:, -1]
            values += ((self.followed(logits) - self.low) / (self.high - self.low)).tolist()
        return values

    def _copy(self, site: Site, batch: Sequence[Place], tensor: Tensor) -> Tensor:
        """Each row of the batch gets its own patch. Position -1 stands for all, and one past the end for none."""
        clean = self.clean[site]
        patched, width = tensor.reshape(len(batch), *clean.shape).clone(), clean.shape[1] // self.anatomy.heads
        for row, (kind, layer, index) in enumerate(batch):
            if self.sites[kind][layer] == site:
                where: Any = np.s_[:] if kind == "mlp" or index < 0 else np.s_[index : index + 1]
                where = np.s_[:, index * width : (index + 1) * width] if kind == "head" else where
                patched[row][where] = clean[where]
        return patched.reshape(tensor.shape)

    def estimate(self) -> dict[Kind, np.ndarray]:
        """(clean - corrupted) times the corrupted run's gradient."""
        seen: dict[Site, Tensor] = {}

        def watch(site: Site, tensor: Tensor) -> Tensor:
            seen[site] = tensor if tensor.requires_grad else tensor.detach().requires_grad_()
            return seen[site].clone()  # what follows may work in place

        with torch.enable_grad(), tapped((site, partial(watch, site)) for site in self.clean):
            difference = self.followed(self.model.run(self.ids[None]).logits[0, -1])
            slopes = torch.autograd.grad(difference, list(seen.values()))
        gains = {
            site: ((self.clean[site].float() - rows(own.detach()).float()) * rows(slope)).cpu() / (self.high - self.low)
            for (site, own), slope in zip(seen.items(), slopes, strict=True)
        }
        pool = {
            "residual": lambda gain: gain.sum(1),
            "head": lambda gain: gain.sum(0).reshape(self.anatomy.heads, -1).sum(1),
            "mlp": lambda gain: gain.sum()[None],
        }
        return {kind: np.stack([pool[kind](gains[site]).numpy() for site in self.sites[kind]]) for kind in KINDS}
