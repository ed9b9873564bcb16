"""A network behind a Hugging Face image processor."""

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageOps

from unmask.core.model import DirectCall, Label, Model
from unmask.models.function import Preprocessed
from unmask.models.libraries import is_from_transformers, pretrained_name
from unmask.models.refusals import refusal

if TYPE_CHECKING:
    from unmask.models.huggingface.pipeline_call import PipelineCall


class ImageClassifier(Preprocessed):
    input_kind = "image"

    def __init__(
        self, model: Model, processor: Any, pipeline_call: "PipelineCall | None" = None, upright: bool = False
    ) -> None:
        """With `upright`, an EXIF rotation is applied first, as a pipeline applies it."""
        module = getattr(model, "module", None)
        if is_from_transformers(module) and "ForImageClassification" not in type(module).__name__:
            raise refusal(f"{model.name} is no image classifier, detector or semantic segmenter.", model.name)
        grey = getattr(getattr(module, "config", None), "num_channels", 3) == 1
        tensors = "np" if module is None else "pt"  # timm's processor gives no others

        def preprocess(image: Any) -> Any:
            if pipeline_call:
                return pipeline_call.pipeline.preprocess(image)["pixel_values"].float().numpy()
            image = ImageOps.exif_transpose(image) if upright else image
            options = {"do_convert_rgb": False} if grey else {}
            inputs = processor(image.convert("L") if grey else image, return_tensors=tensors, **options)
            return np.asarray(inputs["pixel_values"])

        super().__init__(model, preprocess)
        self.name = pretrained_name(module) or model.name
        if pipeline_call:
            self._pipeline_call = pipeline_call
            self.output, self.labels = pipeline_call.output(), pipeline_call.reported_labels()
            self.direct_call = DirectCall(self._direct_scores, pipeline_call.tolerance)
        self._named = bool(self.labels)
        if self.labels:  # ImageNet has two classes called "crane": a bird and a machine
            uses = Counter(self.labels)
            self.labels = tuple(f"{label} ({i})" if uses[label] > 1 else label for i, label in enumerate(self.labels))
        self._expose_network()

    def _direct_scores(self, x: Any) -> dict[Label | None, float]:
        """An array that is already preprocessed has no call of the user's to be compared with."""
        if not isinstance(x, Image.Image | str | os.PathLike):
            return {}
        scores = self._pipeline_call.scores(x if isinstance(x, Image.Image) else str(Path(x).expanduser().resolve()))
        return scores if self._named else {None: next(iter(scores.values()))}
