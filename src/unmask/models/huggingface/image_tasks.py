"""Detectors and semantic segmenters, as the score of one box or of one class's mask."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps

from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Model
from unmask.core.protocols import Prompted
from unmask.core.quantity import Kind, Quantity
from unmask.core.targets import target_position
from unmask.models.function import Preprocessed
from unmask.models.libraries import pretrained_name
from unmask.models.torch.network import Network

_DETECTED = 0.5  # the default threshold of transformers' post-processing and pipeline


class Selection(NamedTuple):
    """One box or mask of one image."""

    name: str
    #: From the module's output to one number an image.
    score: Callable[[Any], torch.Tensor]
    #: (height, width) booleans, on the preprocessed image.
    area: np.ndarray
    note: str


class ScoredNetwork(Network):
    def __init__(self, network: Network, score: Callable[[Any], torch.Tensor]) -> None:
        vars(self).update(vars(network))
        self._score = score

    def scores_in(self, output: Any) -> Any:
        return self._score(output)[:, None]


class ImageTask(Preprocessed, Prompted):
    """The handle. `bind_prompt` turns it into a model of one number."""

    input_kind = "image"
    inner: Network
    quantity: Kind

    def __init__(self, network: Network, processor: Any, upright: bool) -> None:
        super().__init__(network, partial(_pixel_values, processor, upright))
        self.processor, self.name = processor, pretrained_name(network.module) or network.name
        config: Any = network.module.config
        names = [config.id2label[i] for i in range(len(config.id2label))]
        self.labels = tuple(f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names))
        self.output = "raw"
        self._expose_network()

    @abstractmethod
    def select(self, output: Any, target: Any, shape: tuple[int, int]) -> Selection:
        """From the module's output for one image of this shape."""

    def predict(self, batch: Any) -> Any:
        raise ModelError(f"{self.name} has no fixed classes to score. Use explain, explain_many, check or compare.")

    def bind_prompt(self, prompt: Any, target: Any) -> tuple[Model, Any]:
        with torch.no_grad():
            output = call(self, self.inner.call_module, self.inner.tensor(prompt))
            selection = call(self, self.select, output, target, prompt.shape[-2:])
        bound = Preprocessed(ScoredNetwork(self.inner, selection.score), self.preprocess)
        bound.name, bound.input_kind, bound.notes, bound.area = self.name, "image", (selection.note,), selection.area
        bound.output, bound.labels, bound.quantities = "raw", (selection.name,), (Quantity(self.quantity),)
        bound._expose_network()
        return bound, selection.name

    def class_name(self, position: int) -> str:
        return str((self.labels or ())[position])


def _pixel_values(processor: Any, upright: bool, image: Image.Image) -> np.ndarray:
    inputs = processor((ImageOps.exif_transpose(image) if upright else image).convert("RGB"), return_tensors="pt")
    if "pixel_mask" in inputs and not inputs["pixel_mask"].all():
        raise ModelError("The image processor pads to a fixed size, and masks the padding. Set its do_pad to False.")
    return inputs["pixel_values"].numpy()


class Detector(ImageTask):
    """A box's score is the best product of its class's probability and the overlap with it, among the model's boxes."""

    quantity = "box"

    def select(self, output: Any, target: Any, shape: tuple[int, int]) -> Selection:
        probabilities, boxes = self._probabilities(output)[0], _corners(output.pred_boxes[0])
        own = self.processor.post_process_object_detection(output, threshold=0)[0]["scores"]
        if not torch.isclose(own.max().float(), probabilities.max(), atol=1e-2):
            raise ModelError(
                f"The image processor of {self.name} scores boxes by a rule that unmask does not know. "
                "Pass a function from a list of images to one score each."
            )
        found = self._detections(probabilities)
        listed = listing(found) if found else "none"
        if target is None and not found:
            raise InputError(f"{self.name} finds no box in this image. To explain a class's best box, give a target.")
        target = target.strip().removesuffix("#1") if isinstance(target, str) else target
        name = next((name for name in found if target is None or name.lower() == str(target).lower()), None)
        if name is None:
            if "#" in str(target):
                raise InputError(f"{self.name} finds no box {target!r} in this image. It finds {listed}.")
            label = target_position(target, self.labels or (), self)
            query = int(probabilities[:, label].argmax())
            name = next((name for name, pair in found.items() if pair == (query, label)), self.class_name(label))
        else:
            query, label = found[name]
        rivals = [other for other, its_label in found.values() if its_label == label and other != query]
        score = partial(self._match, label, boxes[[query, *rivals]].clone())
        note = f"The box that is explained is {name!r}. The boxes with a probability over 50% are: {listed}."
        return Selection(name, score, _box_area(boxes[query].cpu().numpy(), shape), note)

    def _probabilities(self, output: Any) -> torch.Tensor:
        """(images, boxes, classes). A model with one more logit, for "no object", has a softmax."""
        logits = output.logits.float()
        return logits.softmax(-1)[..., :-1] if logits.shape[-1] > len(self.labels or ()) else logits.sigmoid()

    def _detections(self, probabilities: torch.Tensor) -> dict[str, tuple[int, int]]:
        """Each detection's box and class by its name, likeliest first. A class that repeats is numbered."""
        pairs = sorted((probabilities > _DETECTED).nonzero().tolist(), key=lambda pair: -probabilities[tuple(pair)])
        totals, seen, found = Counter(label for _, label in pairs), Counter[int](), {}
        for query, label in pairs:
            seen[label] += 1
            found[self.class_name(label) + (f"#{seen[label]}" if totals[label] > 1 else "")] = query, label
        return found

    def _match(self, label: int, originals: torch.Tensor, output: Any) -> torch.Tensor:
        """`originals` are the box and then the others of its class. A box that fits one of those better is left out."""
        overlaps = _intersection_over_union(_corners(output.pred_boxes)[:, :, None], originals)
        belongs = overlaps[..., 0] >= overlaps.amax(-1)
        return (self._probabilities(output)[..., label] * overlaps[..., 0] * belongs).amax(-1)


def _corners(boxes: torch.Tensor) -> torch.Tensor:
    """From (x, y, width, height) about the centre to (left, top, right, bottom)."""
    centres, sizes = boxes.float().split(2, -1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def _intersection_over_union(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    shared = (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0).prod(-1)
    both = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return shared / (both - shared).clamp(min=1e-12)


def _box_area(corners: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    edges = corners.clip(0, 1) * np.tile(shape[::-1], 2)
    (left, top), (right, bottom) = np.floor(edges[:2]).astype(int), np.ceil(edges[2:]).astype(int)
    area = np.zeros(shape, dtype=bool)
    area[top:bottom, left:right] = True
    return area


class Segmenter(ImageTask):
    """A mask's score is its class's mean probability over the mask, at the resolution of the logits."""

    quantity = "mask"

    def select(self, output: Any, target: Any, shape: tuple[int, int]) -> Selection:
        if output.logits.shape[1] == 1:
            classes = torch.where(output.logits[0, 0] > 0, 0, -1)
        else:
            classes = output.logits[0].argmax(0)
        found = [label for label, _ in Counter(classes[classes >= 0].tolist()).most_common()]
        listed = listing(map(self.class_name, found)) if found else "none"
        if target is not None:
            label = target_position(target, self.labels or (), self)
        else:
            label = min(found or [0], key=lambda label: self.class_name(label).lower() == "background")
        if label not in found:
            raise InputError(f"{self.name} gives no pixel the class {self.class_name(label)!r}. It finds {listed}.")
        mask, name = classes == label, self.class_name(label)
        area = Image.fromarray(mask.cpu().numpy()).resize(shape[::-1], Image.Resampling.NEAREST)
        note = f"The mask that is explained is that of {name!r}. The classes found, largest first, are: {listed}."
        return Selection(name, partial(_mean_probability, label, mask), np.array(area), note)


def _mean_probability(label: int, mask: torch.Tensor, output: Any) -> torch.Tensor:
    logits = output.logits[:, :, mask].float()
    return (logits.softmax(1) if logits.shape[1] > 1 else logits.sigmoid())[:, label].mean(-1)


def image_task(network: Model, processor: Any, upright: bool) -> ImageTask | None:
    """None for a network of any other kind."""
    if not isinstance(network, Network):
        return None
    if network.class_name_has("ForObjectDetection") and hasattr(processor, "post_process_object_detection"):
        return Detector(network, processor, upright)
    return Segmenter(network, processor, upright) if network.class_name_has("ForSemanticSegmentation") else None
