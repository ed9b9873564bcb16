"""The default explanation of a photo against Captum and autolrp, by deleting patches in each map's order.

The score is the mean distance, in the predicted class's probability, between deleting the least and the most
supportive 16-pixel patches first. Patches are painted the mean colour, or filled from their surroundings. A peer's map
is scored both signed and by size, and the better counts.

Usage: image_default.py [photos, default 40] [resnet|vit] [--time, to compare only the time with integrated gradients]
"""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import autolrp
import numpy as np
import pandas as pd
import torch
from captum import attr
from common import data, device, header, show, timed
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

import unmask
from unmask.numerics.inpainting import inpaint

DEVICE = device()
MODELS = ("microsoft/resnet-50", "google/vit-base-patch16-224")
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
        masks, planes = np.vstack([ranks >= counts, ranks < sums.size - counts]), x[0].cpu().numpy()
        fills = {"mean colour": lambda kept: planes * kept, "surroundings": partial(inpaint, planes)}
        for name, fill in fills.items():
            with ThreadPoolExecutor() as threads:
                batch = x.new_tensor(np.where(masks[:, None], planes, list(threads.map(fill, masks))))
            most_first, least_first = self.logits(batch).softmax(1)[:, target].cpu().numpy().reshape(2, -1)
            yield name, np.trapezoid(np.r_[0, least_first - most_first, 0], np.r_[0, SHARES, 1])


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


def by_autolrp(config, model, x, target):
    marked = autolrp.tensor(x.clone())
    model.logits(marked)[0, target].lrp(config=config)
    return marked.relevance


GAMMA = {"ConvolutionBackward": ("gamma", {"gamma": 0.25}), "AddmmBackward": ("gamma", {"gamma": 0.05})}
PEERS = {
    "Captum integrated gradients": lambda model, x, target: attr.IntegratedGradients(model.logits).attribute(
        x, target=target, internal_batch_size=50 if x.is_cuda else 5
    ),
    "Captum Grad-CAM": grad_cam,
    "Captum occlusion": lambda model, x, target: attr.Occlusion(model.logits).attribute(
        x, (3, 32, 32), (3, 16, 16), target=target, perturbations_per_eval=32 if x.is_cuda else 8
    ),
    "autolrp, composite": partial(by_autolrp, autolrp.LRPConfig.composite()),
    "autolrp, gamma": partial(by_autolrp, autolrp.LRPConfig(rule=autolrp.BASE | GAMMA | autolrp.CPLRP)),
}


def compare_tools(model, photos, peers, scored=True):
    rows = []
    unmask.explain((model.network, model.processor), photos[0])  # warms up
    for path in photos:
        x = model.pixels(Image.open(path).convert("RGB"))
        target = int(model.logits(x).argmax())
        e, seconds = timed(partial(unmask.explain, (model.network, model.processor), path))
        maps = {("unmask", "signed"): (e.heatmap, seconds)}
        for name, peer in peers.items():
            heatmap, seconds = timed(lambda p=peer, x=x, t=target: p(model, x, t).detach()[0].sum(0).cpu().numpy())
            maps |= {(name, "signed"): (heatmap, seconds), (name, "by size"): (np.abs(heatmap), seconds)}
        for (tool, form), (heatmap, seconds) in maps.items():
            gaps = dict(model.deletion_gaps(x, target, heatmap)) if scored else {}
            rows.append({"tool": tool, "form": form, "seconds": seconds} | gaps)
            if tool == "unmask":
                rows[-1] |= {verdict: float(e.check.verdict == verdict) for verdict in ("faithful", "weak")}
    runs = pd.DataFrame(rows).groupby(["tool", "form"], sort=False)
    table = runs.mean().groupby("tool", sort=False).max()
    if scored:
        table["standard error"] = runs["surroundings"].sem().groupby("tool").max()
        best = runs["surroundings"].mean().groupby("tool", sort=False).idxmax()
        each = {tool: runs.get_group(form)["surroundings"].to_numpy() for tool, form in best.items()}
        table["photos where unmask leads"] = pd.Series({tool: (each["unmask"] > each[tool]).sum() for tool in each})
    show(table)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Photos", "captum", "autolrp", "torch", "transformers")
    count = int(sys.argv[1]) if sys.argv[1:] else 40
    photos = sorted(data("imagenet_photos").glob("*.png"))[:: 40 // count][:count]
    chosen = [name for name in MODELS if any(word in name for word in sys.argv[2:])]
    for name in chosen or MODELS:
        print(f"## {name} on {DEVICE}, {count} photos\n")
        if "--time" in sys.argv:
            compare_tools(Classifier(name), photos, dict([next(iter(PEERS.items()))]), scored=False)
        else:
            compare_tools(Classifier(name), photos, PEERS)
