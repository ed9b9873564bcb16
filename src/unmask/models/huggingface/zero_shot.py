"""A zero-shot text pipeline, as a classifier over its candidate labels."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from unmask.core.errors import InputError, listing
from unmask.core.model import DirectCall, Label
from unmask.models.function import Function
from unmask.models.huggingface.batching import similar_length_batches
from unmask.models.huggingface.pipeline_call import PipelineCall
from unmask.models.libraries import pretrained_name
from unmask.models.refusals import refusal

_TEMPLATE = "This example is {}."  # the pipeline's default


class ZeroShot(Function):
    """A label's logit is that of entailment or, where labels are independent, its lead over contradiction."""

    input_kind = "text"
    is_network = True
    runs_user_code = False

    def __init__(self, pipeline_call: PipelineCall, candidates: Sequence[Label] | None = None) -> None:
        super().__init__(self._logits)
        if pipeline_call.overridden:
            raise refusal(f"{pipeline_call.name} has its own {listing(pipeline_call.overridden)}.", "")
        self._pipeline_call, self._network = pipeline_call, pipeline_call.network
        self.name = pretrained_name(self._network.module) or self._network.name
        options = pipeline_call.preprocess_options
        self._candidates = list(options.get("candidate_labels", ()) if candidates is None else candidates)
        if len(set(self._candidates)) < len(self._candidates):
            raise InputError(f"The labels must differ from one another: {listing(self._candidates)}.")
        self._hypotheses = [options.get("hypothesis_template", _TEMPLATE).format(label) for label in self._candidates]
        self._independent = pipeline_call.postprocess_options.get("multi_label") or len(self._candidates) == 1
        self.labels, self.output = tuple(self._candidates) or None, "multi-label" if self._independent else "logits"
        self.direct_call = DirectCall(self._direct_scores, pipeline_call.tolerance)

    def with_candidates(self, candidates: Sequence[Label]) -> "ZeroShot":
        return ZeroShot(self._pipeline_call, candidates)

    def session(self) -> AbstractContextManager[object]:
        if not self._candidates:
            raise InputError(
                'A zero-shot pipeline needs its labels: pass unmask.wrap(pipeline, labels=["sports", "politics"]), '
                "or build it with candidate_labels."
            )
        return self._network.session()

    def cost(self, batch: Any) -> float:
        characters = sum(len(batch[0]) + len(hypothesis) for hypothesis in self._hypotheses)
        return self._network.cost_of_tokens(characters // 4)

    def _direct_scores(self, text: Any) -> dict[Label | None, float]:
        answer = self._pipeline_call.pipeline(text, candidate_labels=self._candidates)
        return dict(zip(answer["labels"], answer["scores"], strict=True))

    def _logits(self, texts: Sequence[str]) -> np.ndarray:
        pipeline = self._pipeline_call.pipeline
        pairs = [[text, hypothesis] for text in texts for hypothesis in self._hypotheses]
        encoding = pipeline.tokenizer(pairs, truncation="only_first", verbose=False)
        lengths = np.array([len(ids) for ids in encoding["input_ids"]])
        no_pad = getattr(pipeline.model.config, "pad_token_id", None) is None
        batches = list(similar_length_batches(lengths, False, no_pad or self._network.quantises_by_batch))
        names = pipeline.tokenizer.model_input_names
        outputs = [
            self._network.predict({name: np.array([encoding[name][row] for row in rows]) for name in names})
            for rows in batches
        ]
        logits = np.concatenate(outputs)[np.argsort(np.concatenate(batches))].reshape(
            len(texts), len(self._hypotheses), -1
        )
        entailment = pipeline.entailment_id
        contradiction = logits[..., -1 if entailment == 0 else 0] if self._independent else 0
        return logits[..., entailment] - contradiction
