"""A classifier that tells huskies from wolves by the snow: exposed by an audit, then retrained and cleared.

After the experiment of Ribeiro, Singh and Guestrin (2016). The pictures are drawn here, so nothing is downloaded.
Needs torch. Usage: python examples/husky_or_wolf.py [FOLDER for the two reports]
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

import unmask

ANIMALS, SIDE = ("husky", "wolf"), 48


def draw(wolf, snow, rng):
    """A husky has a white muzzle and blue eyes; a wolf has a dark muzzle and amber eyes. Their coats are alike."""
    ground = np.array((228, 233, 240) if snow else (85, 135, 65)) + rng.normal(0, 8, 3)
    image = Image.fromarray((ground + rng.normal(0, 9, (SIDE, SIDE, 1))).clip(0, 255).astype(np.uint8))
    pen, (x, y), coat = ImageDraw.Draw(image), SIDE // 2 + rng.integers(-2, 3, 2), (int(rng.integers(85, 135)),) * 3
    pen.ellipse((x - 11, y - 9, x + 11, y + 11), coat)
    pen.ellipse((x - 4, y + 1, x + 4, y + 9), (65, 60, 55) if wolf else (215, 215, 215))
    pen.ellipse((x - 1, y + 3, x + 1, y + 5), "black")
    for side in (-1, 1):
        pen.polygon([(x + 10 * side, y - 2), (x + 9 * side, y - 15), (x + 2 * side, y - 8)], coat)
        pen.ellipse((x + 4 * side - 1, y - 3, x + 4 * side + 1, y - 1), (235, 170, 30) if wolf else (80, 160, 255))
    return image


def photos(count, usual, rng):
    """The share `usual` of wolves stand in snow, and that share of huskies on grass."""
    labels = rng.integers(2, size=count)
    return [draw(wolf, wolf == (rng.random() < usual), rng) for wolf in labels], labels


def preprocess(image):
    return torch.tensor(np.array(image)).permute(2, 0, 1) / 127.5 - 1


def train(images, labels):
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(16 * 9, 2)),
    )
    inputs, targets = torch.stack([preprocess(image) for image in images]), torch.tensor(labels)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(400):
        rows = torch.randint(len(inputs), (32,))
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs[rows]), targets[rows]).backward()
        optimiser.step()
    return unmask.wrap((network, preprocess), labels=ANIMALS, output="logits")


def main(folder):
    rng, audits = np.random.default_rng(0), []
    test = photos(400, 0.97, rng)  # collected as the first training set was, so its accuracy hides the fault
    for name, usual in (("biased", 1.0), ("retrained", 0.5)):
        audit = unmask.audit(train(*photos(600, usual, rng)), *test)
        print(f"\nThe {name} model saw {usual:.0%} of its wolves in snow. Test accuracy: {audit.performance.value:.1%}")
        for finding in audit.findings:
            print(f"  {finding.level:6} {finding.headline}. {finding.text}")
        print(f"  {'Exposed' if audit.at_least('medium') else 'Cleared'}. See {audit.save(folder / f'{name}.html')}")
        audits.append(audit)
    return audits


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
