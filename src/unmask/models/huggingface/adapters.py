"""Load a PEFT adapter, as `save_pretrained` writes it, onto its base model."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch

from unmask.core.errors import ModelError, require

#: By PEFT's task type, the end of the name of transformers' class.
_HEADS = {
    "SEQ_CLS": "ForSequenceClassification",
    "TOKEN_CLS": "ForTokenClassification",
    "QUESTION_ANS": "ForQuestionAnswering",
}
_PREFIX = "base_model.model."  # of the names in an adapter's file
_FULL_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


def is_adapter(name: str) -> bool:
    """Whether a folder or a repository holds an adapter, and no whole model beside it."""
    from transformers.utils import find_adapter_config_file

    return not any(any(Path(name).glob(pattern)) for pattern in _FULL_WEIGHTS) and bool(find_adapter_config_file(name))


class Adapter:
    def __init__(self, name: str) -> None:
        self._peft, self._name = require("peft"), name
        self._config = self._peft.PeftConfig.from_pretrained(name)
        self._weights = self._peft.load_peft_weights(name, device="cpu")
        self.base, self.revision = self._config.base_model_name_or_path, self._config.revision
        if not self.base or not (Path(self.base).is_dir() or _may_be_on_hub(self.base)):
            raise ModelError(
                f"{name!r} is a PEFT adapter whose base model, {self.base or 'which it does not name'}, is not here. "
                "Pass (peft.PeftModel.from_pretrained(base, folder), tokenizer)."
            )

    def source_of(self, file: str) -> dict[str, Any]:
        """The arguments of `from_pretrained` for a file that the adapter may bring along, and the base has if not."""
        from transformers.utils import cached_file

        own = cached_file(self._name, file, _raise_exceptions_for_missing_entries=False)
        name, revision = (self._name, None) if own else (self.base, self.revision)
        return {"pretrained_model_name_or_path": name, "revision": revision}

    def configure(self, config: Any) -> None:
        """Give the base's configuration the head that the adapter was trained with."""
        saved_as = (self._config.auto_mapping or {}).get("base_model_class")
        task = self._config.task_type
        if head := _HEADS.get(task) or saved_as:
            config.architectures = [head]
        elif task == "CAUSAL_LM" and not any(
            "language_model." in key for key in self._weights
        ):  # not beside a vision tower
            config.architectures = ["ForCausalLM"]

    def _size_head(self, config: Any, auto_class: Any, trust_remote_code: bool) -> None:
        """Set the number of classes to that of the adapter's own head. Its files do not state it."""
        shapes = []
        for count in (2, 3):
            trial = deepcopy(config)
            trial.num_labels = count
            with torch.device("meta"):
                empty = auto_class.from_config(trial, trust_remote_code=trust_remote_code)
            shapes.append({key: weight.shape for key, weight in empty.named_parameters()})
        sized = [_PREFIX + key for key, shape in shapes[0].items() if shape != shapes[1][key]]
        if counts := [len(self._weights[key]) for key in sized if key in self._weights]:
            config.num_labels = counts[0]

    def load(self, model_class: Any, config: Any, options: dict[str, Any]) -> tuple[Any, list[str]]:
        """The adapted model, and the weights that neither the adapter nor its base holds."""
        if model_class.__name__.endswith("Classification"):
            self._size_head(config, model_class, options["trust_remote_code"])
        base, report = model_class.from_pretrained(
            self.base, revision=self.revision, config=config, ignore_mismatched_sizes=True, **options
        )
        if model_class.__name__ != "AutoModelForImageClassification":
            self._size_vocabulary(base)
        model = self._peft.PeftModel.from_pretrained(base, self._name, torch_device="cpu")
        untrained = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
        needed = {_PREFIX + key for key in untrained}
        needed |= set(self._peft.get_peft_model_state_dict(model, save_embedding_layers=False))
        model.name_or_path = self._name
        return model.eval(), sorted(key.removeprefix(_PREFIX) for key in needed - set(self._weights))

    def _size_vocabulary(self, base: Any) -> None:
        """An adapter that added tokens brings a longer table of embeddings."""
        table = base.get_input_embeddings()
        place = _PREFIX + next(key for key, module in base.named_modules() if module is table)
        for key in (f"{place}.weight", f"{place}.base_layer.weight"):
            if key in self._weights and len(self._weights[key]) != len(table.weight):
                base.resize_token_embeddings(len(self._weights[key]), mean_resizing=False)


def _may_be_on_hub(name: str) -> bool:
    return name.count("/") <= 1 and not name.startswith(("/", "."))
