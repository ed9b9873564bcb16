"""What tuning changed: two models' predictions along the same texts."""

from typing import Any

import numpy as np
import torch

from unmask.core import progress
from unmask.core.errors import ModelError, listing
from unmask.core.tokens import Prompt
from unmask.llm.teacher_forcing import LONGEST_WINDOW, encoded, listed, logits, windows
from unmask.llm.token_text import spell
from unmask.llm.trust.diff.result import Difference, Track
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model

_MOVERS = 10
_FLOOR = -1e4  # for the log-probability of a token that a model rules out


def diff(before: Any, after: Any, texts: Any) -> Difference:
    """Compare, at every token of the texts and after their last, what two models with one tokenizer expect.

    A text may be a list of messages. Both models then read it in the chat template of `after`.
    """
    texts, old, new = listed(texts), language_model(before), language_model(after)
    vocabularies = old.tokenizer.get_vocab(), new.tokenizer.get_vocab()
    if odd := sorted({token for token, _ in vocabularies[0].items() ^ vocabularies[1].items()}):
        raise _unlike(old, new, f"they number {len(odd):,} tokens differently, such as {listing(odd[:3])}")
    read = []
    for index, text in enumerate(texts):
        chat = isinstance(text, list | tuple)
        text = new.prompt(text).text if chat else text
        read.append(encoded(new, text, index, chat))
        if not np.array_equal(read[-1][0].ids, encoded(old, text, index, chat)[0].ids):
            raise _unlike(old, new, f"they cut text {index} into different tokens")
    window = min(old.window, new.window, LONGEST_WINDOW)
    # Some models pad their output with rows that stand for no token.
    moved = np.zeros(min(old.config.vocab_size, new.config.vocab_size))
    tracks: list[Track] = []
    with old.session(), new.session(), torch.no_grad():
        for prompt, lead in read:
            tracks.append(_track(old, new, prompt, lead, window, moved, f"Text {len(tracks) + 1} of {len(read)}"))
    if not moved.any() and old.module is not new.module and _share_weights(old, new):
        raise ModelError(
            f"{old.name} and {new.name} are one model: an adapter changes the model that it is added to. "
            "Load the model from before tuning a second time."
        )
    moved /= sum(len(track.divergence) for track in tracks)
    order = np.argsort(-moved, kind="stable")
    return Difference(
        tracks=tuple(tracks),
        promoted=tuple((spell(new, [own])[0], moved[own]) for own in order[:_MOVERS] if moved[own] > 0),
        demoted=tuple((spell(new, [own])[0], moved[own]) for own in order[::-1][:_MOVERS] if moved[own] < 0),
        window=window,
        before=old.name,
        after=new.name,
    )


def _track(
    old: LanguageModel, new: LanguageModel, prompt: Prompt, lead: int, window: int, moved: np.ndarray, stage: str
) -> Track:
    """Adds each token's change in probability, summed over the text, to `moved`."""
    ids, rows = prompt.ids, []
    done = first = max(lead - 1, 0)  # position i predicts token i + 1
    following = np.r_[ids[1:], 0]
    for places in (cuts := windows(len(ids), lead, window)):
        offset = 0
        for pair in zip(logits(old, ids[places]), logits(new, ids[places]), strict=True):
            progress.report(stage, done, len(ids))
            here, offset = places[offset : offset + len(pair[0])], offset + len(pair[0])
            if not (count := int((here >= done).sum())):
                continue
            p, q = (
                own[-count:, : len(moved)].to(pair[1].device).float().log_softmax(-1).clamp(min=_FLOOR) for own in pair
            )
            change = q.exp() - p.exp()  # (positions, vocabulary)
            moved += change.sum(0).cpu().numpy()
            actual = torch.as_tensor(following[here[-count:]], device=q.device)
            top = torch.stack([actual, change.argmax(-1), change.argmin(-1)], 1)
            gap = (q.exp() * (q - p)).sum(-1, keepdim=True).clamp(min=0)
            flips = (p.argmax(-1) != q.argmax(-1))[:, None]
            columns = [gap, flips, top, p.gather(1, top), q.gather(1, top)]
            rows.append(np.hstack([column.cpu().double().numpy() for column in columns]))
            done += count
    divergence, flipped, picks, before, after = np.split(np.vstack(rows), [1, 2, 5, 8], axis=1)
    named = np.unique(picks).astype(int)
    pieces = dict(zip(named, spell(new, named), strict=True))
    chances = np.exp(np.stack([before, after], -1))  # (positions, actual | promoted | demoted, before | after)
    return Track(
        text=prompt.text,
        tokens=tuple(pieces[own] for own in ids[first + 1 :]),
        spans=prompt.spans[first + 1 :].ravel(),
        divergence=divergence[:, 0],
        shift=(after - before)[:-1, 0],
        flipped=flipped[:, 0].astype(int),
        promoted=tuple(pieces[own] if a > b else "" for own, (b, a) in zip(picks[:, 1], chances[:, 1], strict=True)),
        demoted=tuple(pieces[own] if a < b else "" for own, (b, a) in zip(picks[:, 2], chances[:, 2], strict=True)),
        chances=chances[:, 1:].reshape(-1, 4),
        windows=len(cuts),
    )


def _share_weights(old: LanguageModel, new: LanguageModel) -> bool:
    return set(map(id, old.module.parameters())) == set(map(id, new.module.parameters()))


def _unlike(old: LanguageModel, new: LanguageModel, why: str) -> ModelError:
    return ModelError(
        f"The tokenizers of {old.name} and {new.name} differ: {why}. Their predictions cannot be compared token by "
        "token. Pass a model and one that was tuned from it, with the same tokenizer."
    )
