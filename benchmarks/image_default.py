"""The default explanation of a photo against Captum's Grad-CAM and integrated gradients.

The deletion gap is the mean distance, in the predicted class's probability, between deleting the least and the most
supportive 16-pixel patches first. It is measured twice: with patches painted the mean colour, and with patches filled
from their surroundings, which is how unmask itself removes regions. A peer's map is scored both signed and by size, and
the better mean counts. Scoring uses bfloat16 where the processor has it.
Every fourth photo served to design the default, on ResNet-18 and ViT, and is left out.
The check leaves the map as it is, so only the first few photos get it. Times are CPU seconds on one thread.

Usage: image_default.py [model, default all] [photos] [how many with the check] [how many with integrated gradients]
"""

import sys
import warnings
from time import process_time

import numpy as np
import pandas as pd
import torch
from captum import attr
from common import device, has_bfloat16, header, held_out_photos, in_time, share, show
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

import unmask
from unmask.numerics.inpainting import inpaint

DEVICE = device()
#: Photos, those with the check, those with integrated gradients, and the most seconds.
MODELS = {
    "microsoft/resnet-50": (30, 5, 2, 240),
    "microsoft/resnet-18": (20, 8, 2, 100),
    "google/vit-base-patch16-224": (6, 1, 1, 170),
}
FILLS = {"mean colour": np.multiply, "surroundings": inpaint}
PATCH, SHARES = 16, np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9])


class Classifier:
    def __init__(self, name):
        self.network = AutoModelForImageClassification.from_pretrained(name, dtype=torch.float32).to(DEVICE)
        self.processor = AutoImageProcessor.from_pretrained(name)

    def logits(self, x):
        return self.network(x).logits

    def pixels(self, photo):
        return self.processor(photo, return_tensors="pt").pixel_values.to(DEVICE)

    @torch.no_grad()
    def deletion_gaps(self, x, target, heatmap):
        side = len(heatmap) // PATCH
        sums = heatmap.reshape(side, PATCH, side, PATCH).sum(axis=(1, 3))
        ranks = np.kron(np.argsort(np.argsort(-sums, axis=None)).reshape(side, side), np.ones((PATCH, PATCH)))
        counts = (SHARES * sums.size).round()[:, None, None]
        masks, planes, gaps = np.vstack([ranks >= counts, ranks < sums.size - counts]), x[0].cpu().numpy(), {}
        for name, fill in FILLS.items():
            batch = x.new_tensor(np.array([fill(planes, kept) for kept in masks]))
            with torch.autocast("cpu", torch.bfloat16, has_bfloat16()):
                logits = torch.cat([self.logits(some) for some in batch.split(4)]).float()
            most_first, least_first = logits.softmax(1)[:, target].cpu().numpy().reshape(2, -1)
            gaps[name] = np.trapezoid(np.r_[0, least_first - most_first, 0], np.r_[0, SHARES, 1])
        return gaps


def grad_cam(model, x, target):
    """Captum takes feature maps, so a transformer's patches pass through a layer that holds them as such."""
    layers, as_map = dict(model.network.named_modules()), torch.nn.Identity()

    def rearranged(layer, inputs, tokens):
        patches = as_map(tokens[:, 1:].mT.unflatten(2, (14, 14)))
        return torch.cat([tokens[:, :1], patches.flatten(2).mT], 1)

    if norms := [layer for name, layer in layers.items() if name.endswith("layernorm_before")]:
        with norms[-1].register_forward_hook(rearranged):
            coarse = attr.LayerGradCam(model.logits, as_map).attribute(x, target)
    else:
        coarse = attr.LayerGradCam(model.logits, layers["resnet.encoder"].stages[-1]).attribute(x, target)
    return attr.LayerAttribution.interpolate(coarse, x.shape[2:], "bilinear")


def integrated_gradients(model, x, target):
    """Its default 50 steps, in bfloat16 where the processor has it."""
    with torch.autocast("cpu", torch.bfloat16, has_bfloat16()):
        return attr.IntegratedGradients(model.logits).attribute(
            x, target=target, internal_batch_size=50 if x.is_cuda else 2
        )


def measure(model, path, checked, peers):
    """One photo's gaps, times and outcome."""
    x, start = model.pixels(Image.open(path).convert("RGB")), process_time()
    e = unmask.explain((model.network, model.processor), path, check=checked)
    row = {"checked seconds" if checked else "unchecked seconds": process_time() - start}
    if checked:
        small = e.sufficient is not None and 2 * len(e.sufficient) <= len(e.parts)
        row |= {verdict: float(e.check.verdict == verdict) for verdict in ("faithful", "weak", "unfaithful")}
        row |= {"faithful or a small sufficient set": float(small or e.check.verdict == "faithful")}
        row |= {
            "score": e.check.score,
            "sufficient regions": len(e.sufficient or e.parts),
            "check calls": e.check.calls,
        }
    target = int(model.logits(x).argmax())
    gaps = {"unmask": model.deletion_gaps(x, target, e.heatmap)}
    for peer in peers:
        start = process_time()
        heatmap = peer(model, x, target).detach()[0].sum(0).cpu().numpy()
        row[f"{peer.__name__} seconds"] = process_time() - start
        gaps[peer.__name__] = signed = model.deletion_gaps(x, target, heatmap)
        gaps[f"{peer.__name__} by size"] = (
            model.deletion_gaps(x, target, np.abs(heatmap)) if heatmap.min() < 0 else signed
        )
    return row | {f"{tool}, {fill}": gap for tool, each in gaps.items() for fill, gap in each.items()}


def lead(table, peer, fill):
    shared = table.dropna(subset=f"{peer} seconds")
    ours, theirs = (
        shared[f"unmask, {fill}"],
        shared[shared[[f"{peer}, {fill}", f"{peer} by size, {fill}"]].mean().idxmax()],
    )
    row = {"photos": len(shared), "unmask": ours.mean(), "peer": theirs.mean(), "lead": (ours - theirs).mean()}
    row |= {"standard error": (ours - theirs).sem(), "led": sum(ours > theirs)}
    return row | {
        "peer's seconds": shared[f"{peer} seconds"].mean(),
        "unmask's, checked": shared["checked seconds"].mean(),
    }


def compare_tools(model, photos, checked, integrated, seconds):
    unmask.explain((model.network, model.processor), photos[0], budget=6, check=False)  # warms up
    table = pd.DataFrame(
        measure(model, path, i < max(checked, 1), [grad_cam, integrated_gradients] if i < integrated else [grad_cam])
        for i, path in enumerate(in_time(photos, seconds))
    )
    show(table.agg(["count", "mean", "median"]).T)
    for outcome in ("faithful", "faithful or a small sufficient set"):
        print(f"{outcome}: {share(table[outcome])}\n")
    peers = ("grad_cam", "integrated_gradients") if integrated else ("grad_cam",)
    show({(peer, fill): lead(table, peer, fill) for peer in peers for fill in FILLS}, turned=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    header(
        "Photos: deletion gaps for two fills (higher is better), and processor seconds",
        "captum",
        "torch",
        "transformers",
    )
    for name, sizes in MODELS.items():
        if all(word in name for word in sys.argv[1:2]):
            count, *others = *map(int, sys.argv[2:]), *sizes[len(sys.argv[2:]) :]
            print(f"## {name} on {DEVICE}\n")
            compare_tools(Classifier(name), held_out_photos()[:count], *others)
