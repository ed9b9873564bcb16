"""Reports on a small convolutional network that names a shape."""

from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

import unmask
from unmask.demo.gallery.example import Example
from unmask.demo.gallery.training import fit, seeded

SHAPES = ("sun", "boat", "tree", "nothing")
_SIDE = 48


def scene(shape: int, rng: np.random.Generator) -> Image.Image:
    """One shape, or none, somewhere on a grainy sky."""
    sky = np.linspace((120, 165, 215), (205, 220, 230), _SIDE)[:, None] + rng.normal(0, 5, (_SIDE, _SIDE, 1))
    image = Image.fromarray(sky.clip(0, 255).astype(np.uint8))
    draw, (x, y) = ImageDraw.Draw(image), rng.integers(12, _SIDE - 12, 2).tolist()
    if SHAPES[shape] == "sun":
        draw.ellipse((x - 8, y - 8, x + 8, y + 8), "gold")
    elif SHAPES[shape] == "boat":
        draw.polygon([(x - 10, y + 3), (x + 10, y + 3), (x + 6, y + 8), (x - 6, y + 8)], "firebrick")
        draw.polygon([(x - 2, y - 10), (x + 7, y + 1), (x - 2, y + 1)], "white")
    elif SHAPES[shape] == "tree":
        draw.rectangle((x - 1, y + 5, x + 1, y + 10), "saddlebrown")
        draw.polygon([(x, y - 10), (x + 8, y + 5), (x - 8, y + 5)], "forestgreen")
    return image


def preprocess(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("RGB").resize((_SIDE, _SIDE)), np.float32).transpose(2, 0, 1) / 127.5 - 1


def train() -> nn.Module:
    rng, labels = np.random.default_rng(0), torch.arange(48) % len(SHAPES)
    pixels = torch.tensor(np.stack([preprocess(scene(label, rng)) for label in labels.tolist()]))
    with seeded():
        layers = nn.Conv2d(3, 8, 5, 2, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2, 1), nn.ReLU()
        network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, len(SHAPES)))
    fit(network, lambda: nn.functional.cross_entropy(network(pixels), labels, label_smoothing=0.05), 50)
    return network


def examples() -> Iterator[Example]:
    model, rng = unmask.wrap((train(), preprocess), labels=SHAPES, output="logits"), np.random.default_rng(1)
    photos = [scene(shape, rng) for shape in (1, 0, 2)]
    explanation = unmask.explain(model, photos[0], background=scene(SHAPES.index("nothing"), rng), parts=16, budget=300)
    yield Example("image", "Where did the model look?", "explain", explanation)
    many = unmask.explain_many(model, photos, parts=9, budget=100)
    yield Example("many-images", "Where does it look in each image?", "explain_many", many)
    visualization = unmask.visualize(model, target="tree", steps=40)
    yield Example("visualize", "What does it look for in a class?", "visualize", visualization)
    manipulation = unmask.manipulate(model, photos[0], size=0.12, steps=60, softplus=None)
    yield Example("manipulate", "Can the explanation be forged?", "manipulate", manipulation)
