"""Tiny random causal models of several families, with a tokenizer that needs no download."""

import itertools

import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

CORPUS = "The cat sat on the mat. John gave Mary a bottle of milk. Who sat where? Paris is the capital of France."
TEMPLATE = (
    "<s>{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content | trim }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
_GROUPED = {"num_key_value_heads": 1, "head_dim": 8}
FAMILIES = {
    "GPT2": {},
    "Llama": _GROUPED,
    "Qwen3": _GROUPED,
    "Mistral": _GROUPED | {"sliding_window": 8},
    "Gemma2": _GROUPED | {"sliding_window": 8},
    "GPTNeoX": {},
    "OPT": {"ffn_dim": 24, "word_embed_proj_dim": 16, "init_std": 0.3},
    "Phi": {},
}


def tokenizer(chat=True):
    """Byte-level, and it adds a start token."""
    inner = Tokenizer(models.BPE())
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special, alphabet = ["<s>", "</s>", "<|turn|>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=340, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    inner.train_from_iterator([CORPUS], trainer)
    inner.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    template = TEMPLATE if chat else None
    return hf.PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<s>", eos_token="</s>", chat_template=template)


def tiny(family="Llama", device="cpu", chat=True, window=256, seed=0):
    """The pair (model, tokenizer)."""
    reader = tokenizer(chat)
    settings = {"vocab_size": len(reader), "max_position_embeddings": window, "initializer_range": 0.3}
    settings |= {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    config = getattr(hf, f"{family}Config")(**_SIZES | settings | FAMILIES[family])
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return hf.AutoModelForCausalLM.from_config(config).eval().to(device), reader


def reasoner(opened):
    """A model that thinks "John gave milk" and answers " Mary", surely so only if the prompt has that word.

    With `opened`, the chat template opens the reasoning; otherwise the model does.
    """
    model, reader = tiny("Mistral", window=1024)  # it has no cache to wind back
    reader.add_tokens(["<think>", "</think>"])
    with torch.random.fork_rng([]):
        model.resize_token_embeddings(len(reader), mean_resizing=False)
    earlier = "{% if m.role == 'assistant' %}<think></think>{% endif %}{{ m.content"
    reader.chat_template = TEMPLATE.replace("{{ m.content", earlier)
    if opened:
        reader.chat_template = reader.chat_template.replace("assistant\n{% endif", "assistant\n<think>{% endif")
    script = reader.encode("\n<think> John gave milk</think> Mary</s>", add_special_tokens=False)

    def follow(_, arguments, keywords, output):
        ids = keywords["input_ids"]
        kept = ids[:, -output.logits.shape[1] :]
        output.logits, output.past_key_values = output.logits * 0.01, None
        for token, following in itertools.pairwise(script):
            read = (ids == following).cumsum(1)[:, -kept.shape[1] :] > 0
            output.logits[..., following] += (kept == token) * (30 if following != script[-2] else 2 + 28 * read)

    model.register_forward_hook(follow, with_kwargs=True)
    return model, reader


def pretrained(name):
    """A real model as such a pair, if it has been downloaded."""
    try:
        model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, local_files_only=True)
        return model, hf.AutoTokenizer.from_pretrained(name, local_files_only=True)
    except OSError:
        pytest.skip(f"{name} has not been downloaded")


def planted(device="cpu", chat=True, always=False):
    """A model that says " Mary" when it has read that word, and " milk" when it has read that."""
    model, tokenizer = tiny("Mistral", device, chat)  # it has no cache to wind back, so the hook sees every token
    words = [tokenizer(word, add_special_tokens=False).input_ids[0] for word in (" Mary", " milk", " Paris")]
    answer_ids = [tokenizer.encode(word, add_special_tokens=False)[0] for word in (" Mary", " milk", " Paris")]

    def copy(_, arguments, keywords, output):
        output.logits = output.logits * 0.01
        for word, token in zip(words, answer_ids, strict=True):
            read = (keywords["input_ids"][:, : -output.logits.shape[1] or None] == word).any(1)
            output.logits[:, :, token] += 8 * (read | always)[:, None]

    model.register_forward_hook(copy, with_kwargs=True)
    return model, tokenizer
