"""A network behind a Hugging Face image processor."""

from collections import Counter
from typing import Any

from unmask.core.model import Model
from unmask.models.advice import refusal
from unmask.models.function import Preprocessed


class ImageProcessed(Preprocessed):
    reads_images = True

    def __init__(self, model: Model, processor: Any) -> None:
        module = getattr(model, "module", None)
        if (
            type(module).__module__.startswith("transformers.")
            and "ForImageClassification" not in type(module).__name__
        ):
            raise refusal(f"{model.name} is not an image classifier.", model.name)
        grey = getattr(getattr(module, "config", None), "num_channels", 3) == 1
        options = {"do_convert_rgb": False} if grey else {}

        def preprocess(image: Any) -> Any:
            return processor(image.convert("L" if grey else "RGB"), return_tensors="np", **options)["pixel_values"]

        super().__init__(model, preprocess)
        self.name = str(getattr(module, "name_or_path", "")).rstrip("/").rpartition("/")[2] or model.name
        if self.labels:  # ImageNet has two classes called "crane": a bird and a machine
            uses = Counter(self.labels)
            self.labels = tuple(f"{label} ({i})" if uses[label] > 1 else label for i, label in enumerate(self.labels))
        self._look_through()
