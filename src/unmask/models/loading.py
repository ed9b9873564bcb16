"""Open a model from its name or file. Nothing here runs a file's code unless the user asks for that."""

import logging
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from unmask.core.errors import ModelError, UnmaskError, listing, require
from unmask.models.boosters import CatBoostBooster, XGBoostBooster
from unmask.models.formats import KINDS, SUFFIXES, Format, detect_format
from unmask.models.huggingface.embedding_loading import open_embedding_model
from unmask.models.huggingface.pipelines import with_image_processor
from unmask.models.quantities import read_quantities
from unmask.models.refusals import refusal
from unmask.models.sklearn.skops_types import HARMLESS
from unmask.models.thresholds import read_threshold

_ATTRIBUTE = re.compile(r"([\w.]+):([\w.]+)")
_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_IMAGE_CLASSES = {
    "ForImageClassification": "AutoModelForImageClassification",
    "timm_wrapper": "AutoModelForImageClassification",
    "ForObjectDetection": "AutoModelForObjectDetection",
    "ForSemanticSegmentation": "AutoModelForSemanticSegmentation",
}
_AUTO_CLASSES = {
    **_IMAGE_CLASSES,
    "ForSequenceClassification": "AutoModelForSequenceClassification",
    "ForTokenClassification": "AutoModelForTokenClassification",
    "ForQuestionAnswering": "AutoModelForQuestionAnswering",
    "ForMaskedLM": "AutoModelForMaskedLM",
    "ForCausalLM": "AutoModelForCausalLM",
    "LMHeadModel": "AutoModelForCausalLM",
}
_GENERATOR_SUFFIXES = ("ForConditionalGeneration", "MTModel", "LMHeadModel")
#: While it loads, transformers patches torch, and two loads that overlap would leave the patches in place.
_LOADING = threading.Lock()


def open_model(source: str | Path, trust_pickle: bool, trust_remote_code: bool) -> Any:
    path, name = Path(source).expanduser(), repr(str(source))
    with _load_errors(name):
        if path.is_file():
            file_format = detect_format(path)
            with _load_errors(
                f"{name} as a model in {file_format}'s format", " It may be damaged, or from another version."
            ):
                return _open_file(path, file_format, trust_pickle)
        if match := _ATTRIBUTE.fullmatch(str(source)):
            return _import_attribute(*match.groups())
        if path.is_dir() and not any((path / file).exists() for file in ("config.json", "adapter_config.json")):
            raise ModelError(f"The folder {name} has no config.json, so it is not a Hugging Face model. {KINDS}")
        like_a_file = path.suffix.lower() in SUFFIXES
        if path.is_dir() or (isinstance(source, str) and _HUB_NAME.fullmatch(source) and not like_a_file):
            return _pretrained(str(path) if path.is_dir() else str(source), trust_remote_code)
    raise ModelError(f"There is no model file {name}. {KINDS}")


@contextmanager
def _load_errors(what: str, advice: str = "") -> Iterator[None]:
    """Turn a library's failure into a ModelError. The advice does not apply to a failure of the system."""
    try:
        yield
    except UnmaskError:
        raise
    except Exception as error:
        message = str(error).partition("Stack trace:")[0].strip()[:400]  # XGBoost appends its own
        advice = "" if isinstance(error, OSError | MemoryError) else advice
        raise ModelError(f"Cannot load {what} ({type(error).__name__}: {message}).{advice}") from error


def _open_file(path: Path, file_format: Format, trust_pickle: bool) -> Any:
    match file_format:
        case "skops":
            return _skops(path, trust_pickle)
        case "ONNX":
            return require("onnxruntime", "onnx").InferenceSession(path, providers=["CPUExecutionProvider"])
        case "CatBoost" | "CatBoost JSON":
            booster = (
                require("catboost").CatBoost().load_model(str(path), "cbm" if file_format == "CatBoost" else "json")
            )
            handle = CatBoostBooster(booster, saved=True)
            read_threshold(handle, handle.booster)
            read_quantities(handle, handle.booster, saved=True)
            return handle
        case "LightGBM":
            return require("lightgbm").Booster(model_file=path)
        case "XGBoost":
            return XGBoostBooster(require("xgboost").Booster(model_file=bytearray(path.read_bytes())))
    if not trust_pickle:
        what = "Keras file" if file_format == "Keras" else "pickle"
        raise ModelError(
            f"{path.name!r} is a {what}, and opening a {what} runs whatever code is in it. If you trust the file, "
            "pass --trust-pickle (trust_pickle=True in unmask.wrap). Otherwise ask for it as .skops or .onnx."
        )
    if file_format == "Keras":
        return require("keras").saving.load_model(path, safe_mode=False)
    if file_format == "torch":
        return require("torch", "torch").load(path, map_location="cpu", weights_only=False)
    try:
        return require("joblib").load(path)
    except (AttributeError, ImportError) as error:
        raise ModelError(
            f"{path.name!r} needs code that is not here ({error}). Install the libraries, in the versions that it "
            "was saved with; a class or function of your own must be in a module that can be imported. "
            "For one in this folder, set PYTHONPATH=."
        ) from error


def _skops(path: Path, trusted: bool) -> Any:
    skops = require("skops.io", "skops")
    types = skops.get_untrusted_types(file=path)
    if not trusted and (unknown := [name for name in types if name not in HARMLESS]):
        raise ModelError(
            f"{path.name!r} needs {listing(unknown)}, which could run code. If you trust the file, "
            "pass --trust-pickle (trust_pickle=True in unmask.wrap)."
        )
    return skops.load(path, trusted=types)


class _WorkingFolderFinder:
    """Finds modules as if the working folder led sys.path, for the thread that made it alone."""

    def __init__(self) -> None:
        self._thread, self._folder = threading.get_ident(), str(Path.cwd())

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        applies = path is None and threading.get_ident() == self._thread
        return PathFinder.find_spec(name, [self._folder, *sys.path]) if applies else None


def _import_attribute(module: str, attribute: str) -> Any:
    finder = _WorkingFolderFinder()
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        return reduce(getattr, attribute.split("."), import_module(module.removesuffix(".py")))
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def _without_load_report() -> Iterator[None]:
    """Silence, in this thread, transformers' list of the weights that are not in use."""
    logger, thread = logging.getLogger("transformers.modeling_utils"), threading.get_ident()

    def passes(record: logging.LogRecord) -> bool:
        return record.thread != thread or record.levelno >= logging.ERROR

    logger.addFilter(passes)
    try:
        yield
    finally:
        logger.removeFilter(passes)


def _pretrained(name: str, trust_remote_code: bool) -> Any:
    require("torch", "torch")
    from unmask.models.torch.randomness import RandomnessInterceptor

    with _LOADING, _without_load_report(), RandomnessInterceptor(0):
        embedding_model = open_embedding_model(name, trust_remote_code)
    return _with_head(name, trust_remote_code) if embedding_model is None else embedding_model


def _with_head(name: str, trust_remote_code: bool) -> Any:
    torch, transformers = require("torch", "torch"), require("transformers", "torch")
    if "pretrained_cfg" in transformers.PretrainedConfig.get_config_dict(name)[0]:
        require("timm")
    from unmask.models.huggingface.adapters import Adapter, is_adapter
    from unmask.models.huggingface.language_models import writes_text
    from unmask.models.torch.randomness import RandomnessInterceptor

    adapter, trust = Adapter(name) if is_adapter(name) else None, {"trust_remote_code": trust_remote_code}

    def load(auto_class: Any, file: str) -> Any:
        source = adapter.source_of(file) if adapter else {"pretrained_model_name_or_path": name}
        return auto_class.from_pretrained(**source, **trust)

    config = load(transformers.AutoConfig, "config.json")
    if adapter:
        adapter.configure(config)
    architecture = (config.architectures or [config.model_type])[0]
    heads = [auto for head, auto in _AUTO_CLASSES.items() if head in architecture]
    if config.is_encoder_decoder and architecture.endswith(_GENERATOR_SUFFIXES):
        reads_text = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
        heads = ["AutoModelForSeq2SeqLM"] if reads_text else []
    elif not heads and writes_text(architecture, config):
        heads = [architecture]
    if not heads:
        raise refusal(f"{name!r} is a {architecture}, with no trained head that unmask reads.", architecture)
    model_class, reads_images = getattr(transformers, heads[0]), heads[0] in _IMAGE_CLASSES.values()
    options = {"dtype": torch.float32, "output_loading_info": True} | trust
    if architecture == "timm_wrapper":
        if not transformers.PretrainedConfig.get_config_dict(name)[0].get("num_classes"):
            raise refusal(f"{name!r} is a timm model without a trained head.", "featureextraction")
        (config.model_args or {}).pop("num_classes", None)  # timm saves it, and transformers would pass it twice
        options["config"] = config
    with _LOADING, _without_load_report(), RandomnessInterceptor(0):  # some layers are drawn, then overwritten
        if adapter:
            model, missing = adapter.load(model_class, config, options)
        else:
            model, report = model_class.from_pretrained(name, **options)
            missing = report["missing_keys"]
    if missing:
        raise ModelError(f"{name!r} lacks the weights {listing(missing)}; they would be random.")
    if not reads_images:
        return model, load(transformers.AutoTokenizer, "tokenizer_config.json")
    from unmask.models.torch.network import Network

    processor = load(transformers.AutoImageProcessor, "preprocessor_config.json")
    return with_image_processor(Network(model), processor, upright=True)
