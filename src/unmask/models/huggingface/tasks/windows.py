"""Question answering on a context that is longer than the model's window."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.errors import InputError
from unmask.core.model import Label, Model
from unmask.core.tokens import EncodedText
from unmask.models.huggingface.encoding import TextEncoder
from unmask.models.huggingface.tasks.answers import ExtractiveQA

_OVERLAP = 128  # tokens


def sliding_windows(whole: EncodedText, size: int) -> Iterator[EncodedText]:
    """The question with each of the context's overlapping stretches. The last may be shorter."""
    context = np.flatnonzero(whole.sides == 1)
    room = size - (len(whole.ids) - len(context))
    if 4 * room < size:
        raise InputError(f"The question fills most of the model's window of {size:,} tokens. Shorten it.")
    overlap, question_end = min(_OVERLAP, room // 2), whole.spans[whole.sides == 0].max()
    for start in range(0, len(context) - overlap, room - overlap):
        kept = whole.sides != 1
        kept[context[start : start + room]] = True
        spans = whole.spans[context[start : start + room]]
        if not len(spans := spans[spans[:, 0] < spans[:, 1]]):
            continue
        first, last = int(spans.min()), int(spans.max())
        free = [(a, b) if a < question_end else (max(a, first), min(b, last)) for a, b in whole.free]
        yield replace(
            whole,
            ids=whole.ids[kept],
            spans=whole.spans[kept],
            free=tuple((a, b) for a, b in free if a < b),
            sides=whole.sides[kept],
            types=None if whole.types is None else whole.types[kept],
        )


def bind_best_window(handle: Model, encoder: TextEncoder, whole: EncodedText, target: Any) -> tuple[Model, Label]:
    """Bind the window in which the target, or else any answer, is likeliest. The prediction is the best of all."""
    windows = [ExtractiveQA(handle, encoder, window) for window in sliding_windows(whole, encoder.window)]
    answers = []
    for done, window in enumerate(windows):
        progress.report("Reading the context", done, len(windows))
        answers += window.likeliest_answers()
    answers.sort(key=lambda answer: answer[1])
    prediction = answers[-1][0]
    wanted = prediction if target is None else target
    if not (holding := [window for window in windows if window.holds(wanted)]):
        raise InputError(f"The target {str(wanted)[:60]!r} is not in the context. Copy whole words from it.")
    if handle.foil is not None and not (holding := [window for window in holding if window.holds(handle.foil)]):
        raise InputError(
            f"The foil {str(handle.foil)[:60]!r} is in none of the model's windows that hold {str(wanted)[:60]!r}. "
            "Choose one from nearby, or pass a shorter context that holds both."
        )
    best = max(holding, key=lambda window: window.probability_of(wanted))
    label, fields = best.set_target(wanted), best.answer_fields()
    chances = dict(answers[-len(fields["probabilities"]) :]) | {fields["target"]: best.probability_of(wanted)}
    places = best.encoded.spans[(best.encoded.sides == 1) & (best.encoded.spans[:, 1] > 0)]
    origin = whole.spans[(whole.sides == 1) & (whole.spans[:, 1] > 0)].min()
    note = (
        f"The model read the context in {len(windows):,} overlapping windows. The reasons and their tests are about "
        f"the one in which {fields['target']!r} is likeliest: characters {places.min() - origin + 1:,} to "
        f"{places.max() - origin:,}. The rest has no effect on that probability."
    )
    best.answer = fields | {
        "prediction": prediction,
        "probabilities": tuple(sorted(chances.items(), key=lambda pair: -pair[1])),
        "notes": (note, *fields["notes"]),
    }
    best.trial_calls = len(windows) - 1
    return best, label
