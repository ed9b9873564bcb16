"""What tuning changed: two models' predictions along the same texts."""

from typing import Any

import numpy as np
import torch

from unmask.core import progress
from unmask.core.errors import ModelError, listing
from unmask.core.tokens import Prompt
from unmask.llm.teacher_forcing import LONGEST_WINDOW, as_text_list, encode_text, forced_logits, sliding_windows
from unmask.llm.token_text import token_strings
from unmask.llm.trust.diff.result import Difference, Track
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model

_TOP_TOKENS = 10
_FLOOR = -1e4  # for the log-probability of a token that a model rules out


def diff(before: Any, after: Any, texts: Any) -> Difference:
    """Compare, at every token of the texts and after their last, what two models with one tokenizer expect.

    A text may be a list of messages. Both models then read it in the chat template of `after`.
    """
    texts, old, new = as_text_list(texts), language_model(before), language_model(after)
    vocabularies = old.tokenizer.get_vocab(), new.tokenizer.get_vocab()
    if mismatched := sorted({token for token, _ in vocabularies[0].items() ^ vocabularies[1].items()}):
        raise _tokenizer_mismatch(
            old, new, f"they number {len(mismatched):,} tokens differently, such as {listing(mismatched[:3])}"
        )
    prompts = []
    for index, text in enumerate(texts):
        chat = isinstance(text, list | tuple)
        text = new.prompt(text).text if chat else text
        prompts.append(encode_text(new, text, index, chat))
        if not np.array_equal(prompts[-1][0].ids, encode_text(old, text, index, chat)[0].ids):
            raise _tokenizer_mismatch(old, new, f"they cut text {index} into different tokens")
    window = min(old.window, new.window, LONGEST_WINDOW)
    # Some models pad their output with rows that stand for no token.
    changes = np.zeros(min(old.config.vocab_size, new.config.vocab_size))
    tracks: list[Track] = []
    with old.session(), new.session(), torch.no_grad():
        for prompt, n_start in prompts:
            stage = f"Text {len(tracks) + 1} of {len(prompts)}"
            tracks.append(_track(old, new, prompt, n_start, window, changes, stage))
    if not changes.any() and old.module is not new.module and _share_weights(old, new):
        raise ModelError(
            f"{old.name} and {new.name} are one model: an adapter changes the model that it is added to. "
            "Load the model from before tuning a second time."
        )
    mean_change = changes / sum(len(track.divergence) for track in tracks)
    order = np.argsort(-mean_change, kind="stable")
    promoted = [token for token in order[:_TOP_TOKENS] if mean_change[token] > 0]
    demoted = [token for token in order[::-1][:_TOP_TOKENS] if mean_change[token] < 0]
    return Difference(
        tracks=tuple(tracks),
        promoted=tuple(zip(token_strings(new, promoted), mean_change[promoted], strict=True)),
        demoted=tuple(zip(token_strings(new, demoted), mean_change[demoted], strict=True)),
        window=window,
        before=old.name,
        after=new.name,
    )


def _track(
    old: LanguageModel, new: LanguageModel, prompt: Prompt, n_start: int, window: int, changes: np.ndarray, stage: str
) -> Track:
    """Adds each token's change in probability, summed over the text, to `changes`."""
    ids, rows = prompt.ids, []
    done = first = max(n_start - 1, 0)  # position i predicts token i + 1
    next_ids = np.r_[ids[1:], 0]
    for positions in (windows := sliding_windows(len(ids), n_start, window)):
        offset = 0
        for pair in zip(forced_logits(old, ids[positions]), forced_logits(new, ids[positions]), strict=True):
            progress.report(stage, done, len(ids))
            here, offset = positions[offset : offset + len(pair[0])], offset + len(pair[0])
            if not (count := int((here >= done).sum())):
                continue
            p, q = (
                logits[-count:, : len(changes)].to(pair[1].device).float().log_softmax(-1).clamp(min=_FLOOR)
                for logits in pair
            )
            change = q.exp() - p.exp()  # (positions, vocabulary)
            changes += change.sum(0).cpu().numpy()
            actual = torch.as_tensor(next_ids[here[-count:]], device=q.device)
            top = torch.stack([actual, change.argmax(-1), change.argmin(-1)], 1)
            kl = (q.exp() * (q - p)).sum(-1, keepdim=True).clamp(min=0)
            flips = (p.argmax(-1) != q.argmax(-1))[:, None]
            columns = [kl, flips, top, p.gather(1, top), q.gather(1, top)]
            rows.append(np.hstack([column.cpu().double().numpy() for column in columns]))
            done += count
    divergence, flipped, token_ids, before, after = np.split(np.vstack(rows), [1, 2, 5, 8], axis=1)
    distinct_ids = np.unique(token_ids).astype(int)
    strings = dict(zip(distinct_ids, token_strings(new, distinct_ids), strict=True))
    probs = np.exp(np.stack([before, after], -1))  # (positions, actual | promoted | demoted, before | after)
    return Track(
        text=prompt.text,
        tokens=tuple(strings[token] for token in ids[first + 1 :]),
        spans=prompt.spans[first + 1 :].ravel(),
        divergence=divergence[:, 0],
        shift=(after - before)[:-1, 0],
        flipped=flipped[:, 0].astype(int),
        promoted=tuple(
            strings[token] if a > b else "" for token, (b, a) in zip(token_ids[:, 1], probs[:, 1], strict=True)
        ),
        demoted=tuple(
            strings[token] if a < b else "" for token, (b, a) in zip(token_ids[:, 2], probs[:, 2], strict=True)
        ),
        chances=probs[:, 1:].reshape(-1, 4),
        windows=len(windows),
    )


def _share_weights(old: LanguageModel, new: LanguageModel) -> bool:
    return set(map(id, old.module.parameters())) == set(map(id, new.module.parameters()))


def _tokenizer_mismatch(old: LanguageModel, new: LanguageModel, why: str) -> ModelError:
    return ModelError(
        f"The tokenizers of {old.name} and {new.name} differ: {why}. Their predictions cannot be compared token by "
        "token. Pass a model and one that was tuned from it, with the same tokenizer."
    )
