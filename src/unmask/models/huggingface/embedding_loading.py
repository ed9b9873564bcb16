"""Open a Hugging Face name or folder that holds an embedding model."""

import json
from pathlib import Path
from typing import Any

from unmask.core.errors import ModelError, listing, require


def open_embedding_model(name: str, trust_remote_code: bool) -> Any:
    """A SentenceTransformer, or a vision model without a head and its processor. None for any other model."""
    torch, transformers = require("torch", "torch"), require("transformers", "torch")
    config = transformers.PretrainedConfig.get_config_dict(name)[0]
    architecture = (config.get("architectures") or [""])[0]
    if "Classification" not in architecture and (modules := _json(name, "modules.json")):
        kind = (_json(name, "config_sentence_transformers.json") or {}).get("model_type", "SentenceTransformer")
        if kind != "SentenceTransformer":
            return None
        foreign = [module["type"] for module in modules if not module["type"].startswith("sentence_transformers.")]
        if foreign and not trust_remote_code:
            raise ModelError(
                f"{name!r} runs code of its own: {listing(foreign)}. If you trust it, pass --trust-remote-code "
                "(trust_remote_code=True in unmask.wrap)."
            )
        options = {"trust_remote_code": trust_remote_code, "model_kwargs": {"dtype": torch.float32}}
        return require("sentence_transformers").SentenceTransformer(name, device="cpu", **options)
    model_class: Any = getattr(transformers, architecture, None)
    if not is_image_encoder(model_class):
        return None
    model, report = model_class.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    if report["missing_keys"]:
        raise ModelError(f"{name!r} lacks the weights {listing(report['missing_keys'])}; they would be random.")
    return model, transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=trust_remote_code)


def is_image_encoder(model_class: Any) -> bool:
    """Whether it is one of transformers' vision models without a head."""
    if getattr(model_class, "main_input_name", None) != "pixel_values":
        return False
    return model_class.__name__.endswith(("Model", "ModelWithProjection")) and not model_class.can_generate()


def _json(name: str, file: str) -> Any:
    quietly = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    path = require("transformers.utils", "torch").cached_file(name, file, **quietly)
    return path and json.loads(Path(path).read_bytes())
