"""The deletion curve against Quantus's pixel flipping: the same values, and the time for all images."""

import warnings

import numpy as np
import quantus
import torch
from common import digits, header, show, timed
from torch import nn

import unmask


def compare_speed(network, images, step):
    with torch.no_grad():
        classes = network.eval()(torch.tensor(images)).argmax(1).numpy()
    maps = np.random.default_rng(0).random(images.shape)
    metric = quantus.PixelFlipping(step, normalise=False, perturb_baseline=0.0, disable_warnings=True)
    quantus_scores, slow = timed(lambda: np.array(metric(network, images, classes, maps, device="cpu", batch_size=64)))
    handle = unmask.wrap(network)
    jobs = list(zip(images, maps, classes, strict=True))
    ours, fast = timed(lambda: [unmask.deletion(handle, x, m, None, c, "probability", step=step) for x, m, c in jobs])
    difference = np.abs(np.array(ours)[:, 1:] - quantus_scores).max()
    return {"Quantus, s": slow, "unmask, s": fast, "times as fast": slow / fast, "largest difference": difference}


def convolutional(channels, widths):
    layers = []
    for before, after in zip([channels, *widths], widths, strict=False):
        layers += [nn.Conv2d(before, after, 3, 2), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * widths[-1], 10))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Deletion curves", "quantus", "torch")
    torch.manual_seed(0)
    small = digits()[0][:64, None]
    photos = np.random.default_rng(0).random((4, 3, 224, 224), dtype=np.float32)
    rows = {
        "64 MNIST digits, a pixel a step": compare_speed(convolutional(1, [8, 16]), small, 1),
        "64 MNIST digits, 28 pixels a step": compare_speed(convolutional(1, [8, 16]), small, 28),
        "4 pictures of 224 pixels, 168 steps": compare_speed(convolutional(3, [16, 32, 64]), photos, 896),
    }
    show(rows, turned=True)
