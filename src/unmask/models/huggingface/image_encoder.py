"""A Hugging Face vision model without a head."""

from typing import Any

from unmask.core.errors import ModelError
from unmask.core.model import Model
from unmask.models.embeddings import CosineSimilarity
from unmask.models.function import Preprocessed
from unmask.models.libraries import pretrained_name
from unmask.models.torch.network import Network


class PooledNetwork(Network):
    """Its output is the model's own summary of an image."""

    def scores_in(self, output: Any) -> Any:
        for name in ("image_embeds", "pooler_output"):
            if (embeddings := getattr(output, name, None)) is not None:
                return embeddings.flatten(1)
        raise ModelError(
            f"{self.name} does not pool its patches into one embedding. Pass "
            'wrap(function, output="embedding"), with a function from a list of images to their embeddings.'
        )


def image_similarity(module: Any, processor: Any) -> Model:
    embedder = Preprocessed(PooledNetwork(module), lambda image: processor(image, return_tensors="np")["pixel_values"])
    embedder.input_kind, embedder.name = "image", pretrained_name(module) or embedder.name
    return CosineSimilarity(embedder)
