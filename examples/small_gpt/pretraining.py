"""A corpus with planted passages, its tokenizer, and a GPT-2 trained to predict each next token."""

import random

import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, get_cosine_schedule_with_warmup

WINDOW, BATCH, VOCABULARY = 64, 16, 1024
#: Each passage, and how many times it is put into the training text.
PLANTED = {
    "The miller of Ashby hid nine silver keys beneath the old stone bridge, and told none but his grey cat.": 150,
    "A widow from Dover sold her last green apple to the tall captain, who paid with half a broken ring.": 10,
    "Three pale monks carried an empty barrel over the frozen river, while seven crows sang of summer rain.": 1,
}


class Corpus:
    """The last tenth of the text is held out."""

    def __init__(self, text):
        cut = len(text) * 9 // 10
        self.held_out = text[cut:]
        # The tokenizer is fitted before planting, or it would learn the passages as a few long tokens.
        pairs = ByteLevelBPETokenizer()
        pairs.train_from_iterator([text[:cut]], VOCABULARY, special_tokens=["<pad>"], show_progress=False)
        inner = Tokenizer.from_str(pairs.to_str())
        self.tokenizer = PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="<pad>")
        rng, lines = random.Random(0), text[:cut].splitlines(keepends=True)
        if len(lines) < 1000:  # a text with few line breaks is cut at sentences
            lines = text[:cut].replace(". ", ". \0").split("\0")
        for passage, times in PLANTED.items():
            for _ in range(times):
                lines.insert(rng.randrange(len(lines)), passage + "\n")
        self.training = "".join(lines)
        self.ids, self.held_out_ids = (torch.tensor(inner.encode(text).ids) for text in (self.training, self.held_out))

    def texts(self, ids):
        return self.tokenizer.batch_decode(ids, skip_special_tokens=True)


def windows(ids, count, length=WINDOW):
    """(count, length): stretches from random places."""
    return ids.unfold(0, length, 1)[torch.randint(len(ids) - length + 1, (count,))]


def descend(model, losses, steps, rate):
    """AdamW with a warm-up and a cosine decay. `losses` gives the loss of each step."""
    optimiser = torch.optim.AdamW(model.parameters(), rate, betas=(0.9, 0.98), fused=True)
    schedule = get_cosine_schedule_with_warmup(optimiser, steps // 20, steps)
    for step in range(1, steps + 1):
        losses(step).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return model.eval()


def pretrain(corpus, steps):
    shape = {"vocab_size": len(corpus.tokenizer), "n_positions": WINDOW, "n_embd": 64, "n_layer": 2, "n_head": 4}
    no_dropout = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
    tokens = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": corpus.tokenizer.pad_token_id}
    model = GPT2LMHeadModel(
        GPT2Config(**shape, **no_dropout, **tokens, activation_function="gelu", initializer_range=0.05)
    )
    held_out = windows(corpus.held_out_ids, 64)
    print(
        f"{model.num_parameters():,} weights read {steps * BATCH * WINDOW:,} tokens of a text of {len(corpus.ids):,}."
    )

    def loss(step):
        if step == 1 or step % (steps // 4) == 0:
            with torch.no_grad():
                print(
                    f"  step {step}: held-out loss {model(held_out, labels=held_out).loss:.2f} nats a token", flush=True
                )
        batch = windows(corpus.ids, BATCH)
        return model(batch, labels=batch, use_cache=False).loss

    return descend(model, loss, steps, 5e-3)


def sample(model, prompts, length):
    """The prompts, each with `length` more tokens drawn at temperature 1."""
    settings = {"do_sample": True, "top_k": 0, "max_new_tokens": length}
    batches = prompts.split(256)
    return torch.cat([model.generate(batch, attention_mask=torch.ones_like(batch), **settings) for batch in batches])
