"""timm, DETR and Keras: unmask's default call, check included, beside what their users do today, in processor time.

Both are scored by a further check, with another seed.

python vision_and_keras.py [timm] [detr] [keras]
"""

import os
import sys
from time import process_time

from common import adult, coded, data, header, show
from PIL import Image

import unmask

PHOTOS = ("340_zebra", "386_african", "779_school")


def photos():
    return [Image.open(data(f"imagenet_photos/{name}")).convert("RGB") for name in PHOTOS]


def measure(model, x, background, peer, own):
    """`peer` gives values for the explanation's target, and `own` is the user's own number."""
    start = process_time()
    e = unmask.explain(model, x, background)
    middle, values = process_time(), peer(e)
    seconds = middle - start, process_time() - middle
    checks = [unmask.check(model, x, given, background, target=e.target, seed=1) for given in (e.values, values)]
    row = {"output": e.output, "own": own(e), "calls": e.calls, "seconds": seconds[0], "peer seconds": seconds[1]}
    return row | {"score": checks[0].score, "peer score": checks[1].score}


def timm_resnet(name="timm/resnet18.a1_in1k"):
    """Beside integrated gradients by hand, with Captum's default of 50 steps."""
    import timm
    import torch

    net, model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval().requires_grad_(False), unmask.wrap(name)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    unmask.explain(model, photos()[0], check=False)  # imports
    for photo in photos():
        x = transform(photo)
        best = net(x[None])[0].double().softmax(0).max(0)

        def integrated_gradients(e, x=x, label=best.indices):
            points = (torch.linspace(0.01, 0.99, 50)[:, None, None, None] * x).requires_grad_()
            for batch in points.split(5):
                net(batch)[:, label].sum().backward()
            return (points.grad.mean(0) * x).sum(0).numpy()

        yield measure(model, photo, None, integrated_gradients, lambda e, p=best.values: p.logit().item())


def detr(name="facebook/detr-resnet-50", side=256, masks=100):
    """Beside D-RISE by hand (Petsiuk et al. 2021), with far fewer masks than the paper's 5,000."""
    import torch
    import transformers as hf
    from torchvision.ops import box_convert, box_iou

    net = hf.AutoModelForObjectDetection.from_pretrained(name).eval().requires_grad_(False)
    processor = hf.AutoImageProcessor.from_pretrained(name, size={"shortest_edge": side, "longest_edge": 2 * side})
    for photo in photos()[:1]:
        x = processor(photo, return_tensors="pt")["pixel_values"]
        found = processor.post_process_object_detection(net(x))[0]
        best = {key: values[found["scores"].argmax()] for key, values in found.items()}

        def d_rise(e, x=x, best=best):
            grids = torch.rand(masks, 1, 8, 8, generator=torch.Generator().manual_seed(0)).round()
            heat = torch.zeros(x.shape[2:])
            for mask in torch.nn.functional.interpolate(grids, x.shape[2:], mode="bilinear"):
                output = net(x * mask)
                overlaps = box_iou(box_convert(output.pred_boxes[0], "cxcywh", "xyxy"), best["boxes"][None])[:, 0]
                heat += (overlaps * output.logits[0].softmax(-1)[:, best["labels"]]).max() * (mask[0] - 0.5)
            return heat.numpy()

        yield measure(unmask.wrap((net, processor)), photo, None, d_rise, lambda e, p=best["scores"]: p.item())


def keras_table():
    """An MLP on Adult, beside shap's default for a function. The first row includes compiling."""
    os.environ.setdefault("KERAS_BACKEND", "jax")
    import keras
    import shap

    table, labels = adult()
    rows = coded(table)
    rows = ((rows - rows.mean(axis=0)) / rows.std(axis=0)).astype("float32")
    keras.utils.set_random_seed(0)
    net = keras.Sequential([keras.layers.Dense(width, "relu") for width in (128, 64)] + [keras.layers.Dense(1)])
    net.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))
    net.fit(rows, labels.to_numpy(), batch_size=256, epochs=2, verbose=0)
    model, background = unmask.wrap(net), rows[-50:]
    explainer = shap.Explainer(lambda batch: net.predict_on_batch(batch)[:, 0], background, seed=0)
    for row in rows[:4]:
        yield measure(
            model,
            row,
            background,
            lambda e, row=row: explainer(row[None], silent=True).values[0] * (2 * e.target - 1),
            lambda e, row=row: net.predict_on_batch(row[None]).item() * (2 * e.target - 1),
        )


if __name__ == "__main__":
    kinds = {"timm": timm_resnet, "detr": detr, "keras": keras_table}
    for kind in sys.argv[1:] or kinds:
        header(kind, "numpy")
        show(list(kinds[kind]()), digits=4)
