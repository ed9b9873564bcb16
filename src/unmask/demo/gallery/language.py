"""Reports on a two-layer GPT that has learnt to answer a question about a harbour's log."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import unmask
from unmask import llm
from unmask.demo.gallery import harbour
from unmask.demo.gallery.example import Example
from unmask.demo.gallery.training import fit, seeded

CONTEXT = "The boat is red. The keeper is Ada. The wind is calm. The cargo is salt."
_END, _BATCH, _ANSWER_WEIGHT = "<|end|>", 12, 10


def train_tokenizer(texts: list[str]) -> Any:
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=500, special_tokens=[_END], initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator(texts, trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=_END, pad_token=_END)


def fit_language_model(network: Any, tokenizer: Any, texts: list[str], steps: int, rate: float) -> None:
    encoded = tokenizer([text + _END for text in texts], padding=True, return_tensors="pt")
    ids, next_ids = encoded.input_ids[:, :-1], encoded.input_ids.where(encoded.attention_mask > 0, -100)[:, 1:]
    # Only an answer needs the context, and it is one token in thirty, so it counts for more.
    weights = 1 + _ANSWER_WEIGHT * (ids == tokenizer.convert_tokens_to_ids("?"))

    def loss() -> torch.Tensor:
        rows = torch.randint(len(ids), (_BATCH,))
        logits = network(ids[rows]).logits.flatten(0, 1)
        losses = torch.nn.functional.cross_entropy(logits, next_ids[rows].flatten(), reduction="none")
        return (losses * weights[rows].flatten()).mean()

    with seeded():
        fit(network, loss, steps, rate)


def train(texts: list[str]) -> tuple[Any, Any]:
    tokenizer = train_tokenizer(texts)
    sizes = {"n_layer": 2, "n_head": 4, "n_embd": 48, "n_positions": 64, "vocab_size": len(tokenizer)}
    no_dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    with seeded():
        config = transformers.GPT2Config(**sizes, **no_dropout, bos_token_id=0, eos_token_id=0, initializer_range=0.1)
        network = transformers.GPT2LMHeadModel(config)
    fit_language_model(network, tokenizer, texts, 150, 0.004)
    return network, tokenizer


def verbatim(passage: str, claim: str) -> bool:
    """A judge that needs no download."""
    return claim.rpartition(": ")[2] in passage


def examples() -> Iterator[Example]:
    texts = harbour.log(800)
    network, tokenizer = train(texts)
    model, prompt = unmask.wrap((network, tokenizer)), f"{CONTEXT} {harbour.QUESTION}"

    inspection = llm.inspect(model, prompt, length=8)
    yield Example("inspect", "What goes on inside, all on one page?", "llm.inspect", inspection)
    yield Example("tokens", "Which pieces does it read?", "llm.tokens", llm.tokens(model, f"{prompt} Adalbert."))
    neighbours = llm.neighbours(model, "The keeper is Ada", top=4)
    yield Example("neighbours", "Which tokens are alike to it?", "llm.neighbours", neighbours)
    yield Example("attention", "Where does each head look?", "llm.attention", llm.attention(model, prompt))
    yield Example("lens", "In which layer does the answer form?", "llm.lens", llm.lens(model, prompt))
    yield Example("next-tokens", "What comes next?", "llm.next_tokens", llm.next_tokens(model, "The boat is"))
    yield Example("generate", "How does it go on?", "llm.generate", llm.generate(model, "The boat is", length=25))
    yield Example("heads", "Which heads wrote the answer?", "llm.heads", llm.heads(model, prompt, "Ada", foil="Ben"))
    patched = llm.patch(model, prompt, prompt.replace("Ada", "Ben"), "Ada", foil="Ben")
    yield Example("patch", "Which activations carry the answer?", "llm.patch", patched)
    keepers = harbour.FACTS["keeper"] * 2
    rivals = keepers[1:] + keepers[:1]
    openings = [""] * 4 + ["The wind is calm. "] * 4
    clean, corrupted = (
        [f"{opening}The keeper is {name}. {harbour.QUESTION}" for opening, name in zip(openings, names, strict=True)]
        for names in (keepers, rivals)
    )
    yield Example("lens-means", "And over many prompts?", "llm.lens", llm.lens(model, clean, keepers))
    means = llm.heads(model, clean, keepers, rivals)
    yield Example("heads-means", "Which heads write it in prompt after prompt?", "llm.heads", means)
    shares = llm.patch(model, clean, corrupted, keepers, rivals)
    yield Example("patch-means", "Which activations carry it in prompt after prompt?", "llm.patch", shares)
    sources = llm.sources(model, CONTEXT, harbour.QUESTION, template="{context} {question}", judge=False)
    yield Example("sources", "Which sentence led to the answer?", "llm.sources", sources)
    colours = ("red", "red", "blue")
    log = [
        {"question": "Which colour?", "passages": [CONTEXT, harbour.VERSE], "answer": f"The boat is {c}."}
        for c in colours
    ]
    judged = llm.sources_many(None, log, judge=verbatim)
    yield Example("sources-many", "How many logged claims have a source?", "llm.sources_many", judged)
    consistency = llm.consistency(model, "The keeper is", samples=20, length=8, judge=False)
    yield Example("consistency", "Does it know, or is it guessing?", "llm.consistency", consistency)
    memorized = llm.memorized(model, [harbour.VERSE, CONTEXT], min_tokens=12)
    yield Example("memorized", "Has it learnt a text by heart?", "llm.memorized", memorized)
    tuned = deepcopy(network)
    fit_language_model(tuned, tokenizer, [text for text in texts if "boat is blue" in text], 20, 0.003)
    yield Example("diff", "What did tuning change?", "llm.diff", llm.diff(model, (tuned, tokenizer), [CONTEXT]))
