"""Detectors and segmenters, against their own post-processing and a planted answer."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

import unmask
from unmask.cli.main import main

QUICK = {"method": "occlusion", "parts": (2, 2), "check": False}
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))
NAMES = {0: "background", 1: "cat", 2: "dog"}
PLAIN = {"size": {"height": 32, "width": 32}, "do_normalize": False}


@cache
def detector():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.YolosConfig(image_size=[32, 32], patch_size=8, num_detection_tokens=6, id2label=NAMES, **sizes)
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        model = hf.YolosForObjectDetection(config).eval()
        for weight in model.parameters():
            weight.normal_(0, 0.4)
        model.class_labels_classifier.layers[-1].bias.copy_(torch.tensor([0, 3, 0, 0]))
        model.class_labels_classifier.layers[-1].weight.mul_(0.3)
        model.vit.layernorm.weight.fill_(1)
    return model, hf.YolosImageProcessor(**PLAIN)


@cache
def segmenter():
    stages = {"depths": [1], "sr_ratios": [1], "hidden_sizes": [8], "patch_sizes": [3], "strides": [2]}
    stages |= {"num_attention_heads": [1], "mlp_ratios": [1], "num_encoder_blocks": 1}
    config = hf.SegformerConfig(id2label=NAMES, decoder_hidden_size=8, initializer_range=0.5, **stages)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return hf.SegformerForSemanticSegmentation(config).eval(), hf.SegformerImageProcessor(**PLAIN)


def test_each_box_has_the_pipelines_score_and_place():
    model, processor = detector()
    pipeline = hf.ObjectDetectionPipeline(model=model, image_processor=processor, device="cpu")
    cats = sorted((box for box in pipeline(PHOTO) if box["label"] == "cat"), key=lambda box: -box["score"])
    assert len(cats) > 1
    for rank, own in enumerate(cats, 1):
        e = unmask.explain(pipeline, PHOTO, target=f"cat#{rank}", **QUICK)
        assert (e.target, e.output) == (f"cat#{rank}", pytest.approx(own["score"], abs=1e-5))
        box = Image.fromarray(e.area).getbbox()
        np.testing.assert_allclose(box, np.clip(list(own["box"].values()), 0, 32), atol=1)
    assert unmask.explain(pipeline, PHOTO, target="Cat", **QUICK).target == "cat#1"
    assert unmask.explain(pipeline, PHOTO, target="dog", **QUICK).output < 0.5
    with pytest.raises(unmask.InputError, match="It finds 'cat#1'"):
        unmask.explain(pipeline, PHOTO, target="cat#9")


def test_a_mask_is_that_of_the_models_own_post_processing():
    model, processor = segmenter()
    output = model(**processor(PHOTO, return_tensors="pt"))
    classes = processor.post_process_semantic_segmentation(output)[0]
    label = 1 + int(classes.ravel().bincount(minlength=3)[1:].argmax())
    e = unmask.explain((model, processor), PHOTO, **QUICK)
    own = output.logits.softmax(1)[0, label][classes == label].mean().item()
    assert (e.target, e.output) == (NAMES[label], pytest.approx(own, abs=1e-6))
    assert (e.area[::2, ::2] == (classes == label).numpy()).all()


@pytest.mark.parametrize("make", [detector, segmenter])
def test_a_folder_works_with_every_call(make, tmp_path):
    for part in make():
        part.save_pretrained(tmp_path / "model")
    model = unmask.wrap(tmp_path / "model")
    e = unmask.explain(model, PHOTO, parts=(2, 3))
    assert e.output == pytest.approx(unmask.explain(make(), PHOTO, **QUICK).output, abs=1e-6)
    assert unmask.check(model, PHOTO, e).verdict
    path = unmask.explain(model, PHOTO, method="integrated_gradients", check=False)
    assert path.output == pytest.approx(e.output) and path.values.any()
    many = unmask.explain_many(model, [PHOTO.convert("RGBA"), np.array(PHOTO)], target=e.target, **QUICK)
    assert many[1].output == pytest.approx(e.output)
    scores = unmask.compare(model, [PHOTO], methods=["occlusion"], parts=(2, 2)).to_frame().dropna(subset="score")
    assert set(scores["criterion"]) & {"robustness", "randomisation"} == {"robustness"}
    PHOTO.save(photo := tmp_path / "photo.png")
    saved = tmp_path / "e.json"
    assert main(["explain", str(tmp_path / "model"), str(photo), "--method", "occlusion", "--output", str(saved)]) == 0
    assert (unmask.load(saved).area == e.area).all()
    e.save(page := tmp_path / "e.html")
    assert "What is explained" in page.read_text()


class Planted(torch.nn.Module):
    """The top left quarter decides about a cat on the left, and the bottom right about one on the right."""

    config = SimpleNamespace(id2label=NAMES)

    def logits(self, pixels):
        """(images, left and right, classes)."""
        evidence = torch.stack([pixels[:, 0, :16, :16].mean((1, 2)), 0.9 * pixels[:, 0, 16:, 16:].mean((1, 2))], 1)
        return torch.stack([evidence * 0 - 9, 8 * evidence - 4, evidence * 0 - 9, evidence * 0], -1)


class PlantedForObjectDetection(Planted):
    def forward(self, pixels):
        boxes = torch.tensor([[0.25, 0.5, 0.5, 1], [0.75, 0.5, 0.5, 1]]).expand(len(pixels), 2, 4)
        swapped = (pixels[:, 0, 0, -1] < 0.5)[:, None, None]  # as DETR's queries trade places
        logits = self.logits(pixels)
        return SimpleNamespace(
            logits=logits.flip(1).where(swapped, logits), pred_boxes=boxes.flip(1).where(swapped, boxes)
        )


class PlantedForSemanticSegmentation(Planted):
    def forward(self, pixels):
        logits = self.logits(pixels)
        return SimpleNamespace(logits=torch.stack([logits[:, 0, [3, 1, 0]], logits[:, 1, [3, 0, 1]]], -1)[:, :, None])


@pytest.mark.parametrize(
    ("kind", "target", "quarter"),
    [
        (PlantedForObjectDetection, "cat#1", 0),
        (PlantedForObjectDetection, "cat#2", 3),
        (PlantedForSemanticSegmentation, "cat", 0),
        (PlantedForSemanticSegmentation, "dog", 3),
    ],
)
def test_only_the_planted_region_counts(kind, target, quarter):
    white = Image.new("RGB", (32, 32), "white")
    e = unmask.explain((kind(), hf.DetrImageProcessor(**PLAIN)), white, "black", target, parts=(2, 2))
    assert np.flatnonzero(np.abs(e.values) > 1e-6).tolist() == [quarter] and e.values[quarter] > 0.9
