"""Caches, positions and tokenizers that do not work as Llama's do."""

from copy import deepcopy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers as hf
from tiny_language_models import TEMPLATE, tiny, tokenizer
from tokenizers import Tokenizer, decoders, models, normalizers, processors
from torch.utils._pytree import tree_leaves

import unmask
from unmask import llm
from unmask.core.errors import InputError, ModelError
from unmask.llm import sampling, teacher_forcing
from unmask.models.huggingface.continuation import Continuation
from unmask.models.wrap import language_model

TEXT = "The cat sat on the mat. John gave Mary a bottle of milk. Who sat where? Paris is the capital of France."
_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
_STATE = {"num_key_value_heads": 1, "mamba_d_state": 4}
SETTINGS = {
    "jamba": _STATE | {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1, "use_mamba_kernels": False},
    "bamba": _STATE | {"attn_layer_indices": [1], "mamba_n_heads": 4, "mamba_chunk_size": 16},
    "phi3": {"original_max_position_embeddings": 24, "rope_parameters": _ROPE, "max_position_embeddings": 128},
    "mpt": {"max_seq_len": 16},
    "rwkv": {"attention_hidden_size": 16},
}


def build(family):
    reader = tokenizer(chat=False)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    sizes |= {"vocab_size": len(reader), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = hf.AutoConfig.for_model(family, **sizes | deepcopy(SETTINGS.get(family, {})))
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        model = hf.AutoModelForCausalLM.from_config(config).eval()
        for weight in model.parameters():
            weight += 0.3 * torch.randn_like(weight)
    return model, reader


def prompt_tuned():
    """As PEFT's prompt tuning: every pass starts with tokens of the adapter's own."""
    model, reader = tiny()
    model.active_peft_config = SimpleNamespace(is_prompt_learning=True)

    def prefix(_, arguments, keywords):
        keywords = {name: value for name, value in keywords.items() if name != "attention_mask"}
        return arguments, keywords | {"input_ids": torch.nn.functional.pad(keywords["input_ids"], (3, 0), value=7)}

    model.register_forward_pre_hook(prefix, with_kwargs=True)
    return model, reader


@torch.no_grad()
def plain(model, ids):
    """The log-probabilities after each token, from one pass without a cache."""
    return model(input_ids=torch.tensor([list(ids)]), use_cache=False).logits[0, -len(ids) :].double().log_softmax(-1)


@pytest.mark.parametrize("family", ["jamba", "bamba", "phi3", "prompt-tuned"])
def test_every_cached_route_equals_plain_passes(family, monkeypatch):
    model, reader = prompt_tuned() if family == "prompt-tuned" else build(family)
    lm = language_model((model, reader))
    ids = lm.prompt(TEXT).ids[:21]
    lm.end_tokens, written = set(), []
    for token, logits in lm.generate_with_logits(ids, 6):
        expected = plain(model, [*ids, *written])[-1]
        np.testing.assert_allclose(torch.tensor(logits).log_softmax(-1), expected, atol=1e-4)
        written.append(token)
    assert len(written) == 6

    uniforms = np.random.default_rng(0).random((2, 6))
    for row, (text, _) in zip(uniforms, sampling.sample_answers(lm, ids, uniforms, 1, lambda _: False), strict=True):
        drawn = []
        for number in row:
            drawn.append(int((plain(model, [*ids, *drawn])[-1].exp().cumsum(0) < number).sum()))
        assert text == lm.decode(drawn, ids)

    monkeypatch.setattr(teacher_forcing, "_CHUNK", 5)
    with torch.no_grad():
        result = torch.cat(list(teacher_forcing.forced_logits(lm, ids))).log_softmax(-1)
    np.testing.assert_allclose(result, plain(model, ids), atol=1e-4)

    shorter = reader.decode(ids[1:])
    asked = Continuation(lm, lm.prompt(TEXT), [9], None)
    asked.predict([TEXT])
    assert asked.predict([shorter])[0, 0] == pytest.approx(float(plain(model, ids)[-1, 9]), abs=1e-4)


def test_the_lens_reads_a_model_that_reshapes_its_last_states():
    model, reader = build("gpt_bigcode")
    inputs = reader("The cat sat", return_tensors="pt")
    states = model(**inputs, output_hidden_states=True).hidden_states
    expected = model.lm_head(model.transformer.ln_f(states[1]))[0].softmax(-1).amax(-1).detach()
    np.testing.assert_allclose(llm.lens((model, reader), "The cat sat").probabilities[1], expected, rtol=1e-4)


def test_an_encoder_is_refused_and_a_window_is_found_under_its_other_name():
    with pytest.raises(ModelError, match="sees the later ones"):
        llm.next_tokens(build("bert"), "The cat")
    with pytest.raises(InputError, match="holds 16"):
        llm.next_tokens(build("mpt"), TEXT)


def test_weights_made_under_inference_mode_have_gradients():
    with torch.inference_mode():
        frozen = tiny()
    result, expected = (
        llm.patch(variant, "The cat sat", "The mat sat", "on", method="gradient") for variant in (frozen, tiny())
    )
    np.testing.assert_allclose(result.heads, expected.heads, atol=1e-5)


def test_an_end_token_that_the_tokenizer_appends_is_no_part_of_a_prompt():
    model, reader = tiny()
    expected = llm.lens((model, reader), "The cat sat", "on")
    appending = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)])
    reader.backend_tokenizer.post_processor = appending
    np.testing.assert_array_equal(llm.lens((model, reader), "The cat sat", "on").differences, expected.differences)
    assert llm.tokens((model, reader), "The cat</s>").ids.tolist() == reader("The cat</s>").input_ids[:-1]
    trained_on = reader("The cat sat").input_ids  # a whole training text does end with it
    loss = -plain(model, trained_on)[range(len(trained_on) - 1), trained_on[1:]].sum()
    assert unmask.influence((model, reader), [TEXT], "The cat sat").test_losses[0] == pytest.approx(float(loss), 1e-4)


def with_byte_fallback():
    """As Llama 2's: a text gets a space in front, and a character that has no token is spelled in bytes."""
    pieces = ["<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "(", ")", "()"]
    inner = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, [("(", ")")], byte_fallback=True))
    inner.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    inner.decoder = decoders.Sequence(steps)
    reader = hf.PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<s>", eos_token="</s>")
    return tiny()[0], reader


def test_an_answer_that_would_share_a_token_with_the_prompt_gets_no_space():
    assert llm.heads(with_byte_fallback(), "f(", ")").aim.answer == ")"


@pytest.mark.parametrize("make", [with_byte_fallback, lambda: tiny(chat=False)])
def test_a_selection_in_an_answer_of_bytes_is_its_own_tokens(make):
    model, reader = make()
    options = {"template": "{context}{question}", "method": "occlusion", "check": False}
    result = llm.sources((model, reader), ["a", "b"], "何処", "東京都内", "京都", **options)
    assert (result.answer, result.target) == ("東京都内", "京都")
    ids = reader("a\n\nb何処東京都").input_ids
    chance = plain(model, ids)[range(len(ids) - 7, len(ids) - 1), ids[-6:]].sum()
    assert result.output == pytest.approx(float(chance), abs=1e-3)  # so unlikely that its odds are its probability


def test_an_answer_and_its_foil_get_no_space_where_the_model_expects_none():
    pair = model, reader = tiny(chat=False)
    four, five, letter = reader.convert_tokens_to_ids(["4", "5", "s"])
    bias = torch.zeros(len(reader)).index_fill(0, torch.tensor([four, letter]), 12)
    model.lm_head.register_forward_hook(lambda _, __, logits: logits + bias)
    own = plain(model, reader("2+2=").input_ids)[-1]
    e = unmask.explain(pair, "2+2=", target="4", scale="probability", check=False)
    assert (e.target, e.output) == ("4", pytest.approx(float(own[four].exp()), abs=1e-5))
    assert llm.heads(pair, "2+2=", "5", foil="4").difference == pytest.approx(float(own[five] - own[four]), abs=1e-3)
    assert llm.lens(pair, "2+2=", " 4").aim.answer == " 4"
    assert llm.lens(pair, "Who", "sat on the mat").aim.answer == " sat on the mat"  # only its first letter is likely


def test_an_answer_and_its_foil_each_keep_a_spelling_that_the_model_clearly_expects():
    pair = model, reader = tiny(chat=False)
    ending, word = reader.convert_tokens_to_ids("s"), reader(" Mary", add_special_tokens=False).input_ids[0]
    bias = torch.zeros(len(reader)).index_fill(0, torch.tensor([ending, word]), 12)
    model.lm_head.register_forward_hook(lambda _, __, logits: logits + bias)
    own = plain(model, reader("The cat").input_ids)[-1]
    found = llm.heads(pair, "The cat", "s", foil="Mary")
    assert found.difference == pytest.approx(float(own[ending] - own[word]), abs=1e-3)


def test_an_answer_gets_no_space_after_the_templates_own_token():
    model, reader = tiny()
    reader.chat_template = "{{ messages[0].content }}<|turn|>"
    assert llm.heads((model, reader), [{"role": "user", "content": "Who sat?"}], "Mary").aim.answer == "Mary"


def test_a_template_may_drop_the_reasoning_of_an_earlier_answer():
    model, reader = tiny()
    reader.chat_template = TEMPLATE.replace("m.content", "m.content.split('</think>')[-1]")
    turns = zip(("user", "assistant", "user"), ("Who sat?", "<think>Hm.</think>Mary.", "Where?"), strict=True)
    prompt = language_model((model, reader)).prompt([{"role": role, "content": text} for role, text in turns])
    assert [prompt.text[start:end] for start, end in prompt.free] == ["Who sat?", "Where?"]


def test_a_space_at_the_end_of_a_prompt_is_shown():
    output = llm.next_tokens(tiny(), "The cat sat on ").summary()
    assert "on␣" in output and "ends in a space" in output
    assert "ends in a space" not in llm.next_tokens(tiny(), "The cat sat on").summary()


def test_a_sequel_of_split_characters_is_also_shown_whole():
    model, reader = tiny()
    output = iter(2 * reader("東京", add_special_tokens=False).input_ids)
    model.lm_head.register_forward_hook(lambda _, __, logits: logits.index_fill(-1, torch.tensor(next(output)), 1e3))
    assert llm.generate((model, reader), "The cat", length=6).page().blocks[0].caption.endswith("It reads “東京”.")


@pytest.mark.parametrize("family", ["rwkv", "prompt-tuned"])
def test_influence_follows_the_models_own_loss(family):
    model, reader = prompt_tuned() if family == "prompt-tuned" else build(family)
    ids = reader("Who sat?").input_ids
    result = unmask.influence((model, reader), ["The cat sat.", "Who sat?"], "Who sat?")
    assert result.test_losses[0] == pytest.approx(-float(plain(model, ids)[range(len(ids) - 1), ids[1:]].sum()), 1e-4)
    assert result.helpful(0)[0] == 1


class WithoutFloat64(torch.overrides.TorchFunctionMode):
    """Stands in for an Apple GPU: what derives from the weights cannot be float64 until it is moved to the CPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        given = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
        result = function(*args, **kwargs or {})
        if not any(isinstance(value, torch.nn.Parameter) or hasattr(value, "on_gpu") for value in given):
            return result
        if function is torch.Tensor.cpu or (
            function is torch.Tensor.to and any(str(a) == "cpu" for a in args[1:2] if isinstance(a, str))
        ):
            return result.view_as(result)
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor):
                assert tensor.dtype != torch.float64, function
                tensor.on_gpu = True
        return result


@pytest.mark.parametrize("call", [llm.inspect, unmask.explain, partial(unmask.explain, method="integrated_gradients")])
def test_no_float64_is_asked_of_the_models_device(call):
    pair = tiny()
    with WithoutFloat64():
        result = call(pair, "The cat sat on the")
    assert result.summary() == call(pair, "The cat sat on the").summary()
