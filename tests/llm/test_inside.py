"""Attention, the lens, direct attribution and patching, each against a computation that knows the architecture."""

from copy import deepcopy

import numpy as np
import pytest
import torch
import transformers as hf
from tiny_language_models import FAMILIES, pretrained, tiny, tokenizer

from unmask import llm
from unmask.core.errors import InputError, ModelError

CLEAN, CORRUPTED = "The cat sat on the mat. John gave", "The cat sat on the milk. John gave"
NAMES = "Mary", "milk"
_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_LLAMA = {"intermediate_size": 24, "num_key_value_heads": 1}
#: Shapes that the common families lack.
UNUSUAL = {
    "residual added inside the branches": ("Bloom", {}),
    "branches summed in place": ("Falcon", {}),
    "scaled branches and logits": ("Granite", _LLAMA | {"residual_multiplier": 0.3, "logits_scaling": 4.0}),
    "norms after the branches only": ("Olmo2", _LLAMA),
    "experts": ("Mixtral", _LLAMA | {"num_local_experts": 3}),
    "projected embeddings": ("OPT", {"ffn_dim": 24, "word_embed_proj_dim": 12, "init_std": 0.3}),
    "a tight soft cap": ("Gemma2", _LLAMA | {"head_dim": 12, "final_logit_softcapping": 1.5}),
}


def build(family, **settings):
    """With norms and biases that are not ones and zeros, which would hide a mistake."""
    reader = tokenizer()
    ids = {"vocab_size": len(reader), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        config = getattr(hf, f"{family}Config")(**_SIZES | ids | {"initializer_range": 0.3} | settings)
        model = hf.AutoModelForCausalLM.from_config(config).eval()
        for weight in model.parameters():
            weight += 0.3 * torch.randn_like(weight) * (weight.ndim == 1)
    return model, reader


@pytest.fixture(scope="module", params=[*FAMILIES, *UNUSUAL])
def pair(request, device):
    family, settings = UNUSUAL.get(request.param) or (
        request.param,
        {"intermediate_size": 24} | FAMILIES[request.param],
    )
    model, reader = build(family, **settings)
    return model.to(device), reader


def ids_of(pair, text):
    return torch.tensor([pair[1](text)["input_ids"]], device=pair[0].device)


def gap(pair, logits):
    answer, foil = (pair[1].convert_tokens_to_ids(f"Ġ{name}") for name in NAMES)
    return logits[..., answer] - logits[..., foil]


def own_gap(pair, text):
    return gap(pair, pair[0](ids_of(pair, text)).logits[0, -1]).item()


def state(model):
    hooks = [len(module._forward_hooks) + len(module._forward_pre_hooks) for module in model.modules()]
    grads = [weight.grad for weight in model.parameters()]
    return hooks, grads, model.training, model.config._attn_implementation, torch.get_rng_state().tolist()


def test_attention_is_the_models_own(pair):
    twin = hf.AutoModelForCausalLM.from_config(deepcopy(pair[0].config), attn_implementation="eager")
    twin.load_state_dict(pair[0].state_dict())
    expected = torch.cat(twin.eval()(ids_of(pair, CLEAN).cpu(), output_attentions=True).attentions).detach()
    result = llm.attention(pair, CLEAN)
    np.testing.assert_allclose(result.weights, expected, atol=1e-5)
    np.testing.assert_array_equal(llm.attention(pair, CLEAN, layers=1).weights, result.weights[1:])


def test_the_lens_of_a_layer_is_the_model_cut_off_there(pair):
    result = llm.lens(pair, CLEAN, *NAMES, positions=3)
    cut = deepcopy(pair[0])
    del next(module for module in cut.modules() if isinstance(module, torch.nn.ModuleList))[1]
    for row, model in ((1, cut), (2, pair[0])):
        logits = model(ids_of(pair, CLEAN), use_cache=False).logits[0, -3:].detach().cpu()
        np.testing.assert_allclose(result.probabilities[row], logits.softmax(-1).max(-1).values, atol=1e-5)
        assert result.differences[row] == pytest.approx(gap(pair, logits[-1]).item(), abs=1e-4)


def test_direct_contributions_add_up_to_the_models_own_difference(pair):
    assert llm.heads(pair, CLEAN, *NAMES).to_frame()["value"].sum() == pytest.approx(own_gap(pair, CLEAN), abs=1e-4)
    logits = pair[0](ids_of(pair, CLEAN)).logits[0, -1]
    centred = (logits[pair[1].convert_tokens_to_ids("ĠMary")] - logits.mean()).item()
    assert llm.heads(pair, CLEAN, "Mary").to_frame()["value"].sum() == pytest.approx(centred, abs=1e-4)


@torch.no_grad()
def test_a_heads_value_is_the_textbook_formula():
    model, _ = pair = build("GPT2")
    result, body, seen = llm.heads(pair, CLEAN, *NAMES), model.transformer, []
    for module in (*(block.attn.c_proj for block in body.h), body.ln_f):
        module.register_forward_pre_hook(lambda _, args: seen.append(args[0][0, -1]))
    model(ids_of(pair, CLEAN))
    direction = gap(pair, model.lm_head.weight.T) * body.ln_f.weight / (seen[-1].var(correction=0) + 1e-5).sqrt()
    for layer, head in np.ndindex(2, 2):
        head_slice = slice(8 * head, 8 * head + 8)
        written = seen[layer][head_slice] @ body.h[layer].attn.c_proj.weight[head_slice]
        assert result.values[layer, head] == pytest.approx(((written - written.mean()) @ direction).item(), abs=1e-4)


def test_a_silenced_head_or_mlp_gets_nothing_behind_a_post_norm():
    model, _ = pair = build("Gemma2", **_LLAMA, head_dim=8)
    with torch.no_grad():
        model.model.layers[0].self_attn.o_proj.weight[:, 8:] = 0
        model.model.layers[1].mlp.down_proj.weight[:] = 0
    direct, patched = llm.heads(pair, CLEAN, *NAMES), llm.patch(pair, CLEAN, CORRUPTED, *NAMES)
    for heads, mlps in ((direct.values, direct.mlps), (patched.heads, patched.mlps)):
        assert (np.abs(heads) < 1e-4).tolist() == [[False, True], [False, False]]
        assert (np.abs(mlps) < 1e-4).tolist() == [False, True]


def test_patching_the_one_changed_embedding_restores_everything(pair):
    before = state(pair[0])
    result = llm.patch(pair, CLEAN, CORRUPTED, *NAMES)
    np.testing.assert_allclose(result.residual[0], np.not_equal(result.clean, result.corrupted), atol=1e-3)
    assert result.clean_difference == pytest.approx(own_gap(pair, CLEAN), abs=1e-5)
    estimated = llm.patch(pair, CLEAN, CORRUPTED, *NAMES, method="gradient")
    assert ("residual", 0, 6, pytest.approx(1, abs=1e-3)) in estimated.checks
    exact = result.to_frame().set_index(["kind", "layer", "index"])["effect"]
    assert [check[3] for check in estimated.checks] == pytest.approx(
        [exact[check[:3]] for check in estimated.checks], abs=1e-3
    )
    assert state(pair[0]) == before


def test_patching_a_head_is_one_run_with_its_output_swapped():
    model, _ = pair = tiny("Llama")
    result, projection, seen = llm.patch(pair, CLEAN, CORRUPTED, *NAMES), model.model.layers[0].self_attn.o_proj, []
    low = own_gap(pair, CORRUPTED)
    with projection.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        high = own_gap(pair, CLEAN)
    with projection.register_forward_pre_hook(lambda _, args: torch.cat([args[0][..., :8], seen[0][..., 8:]], -1)):
        assert result.heads[0, 1] == pytest.approx((own_gap(pair, CORRUPTED) - low) / (high - low), abs=1e-4)


@pytest.mark.parametrize("family", ["GPT2", "Gemma2", "GPTNeoX", "OPT"])
def test_the_gradient_is_exact_for_a_small_corruption(family):
    model, reader = pair = tiny(family)
    assert not llm.patch(pair, CLEAN, CORRUPTED, *NAMES, method="gradient").exact
    table, (old, new) = model.get_input_embeddings().weight, reader.convert_tokens_to_ids(["Ġmat", "Ġmilk"])
    model.requires_grad_(False)
    table[new] = table[old] + 0.01 * (table[new] - table[old])
    with torch.inference_mode():
        exact, fast = (
            llm.patch(pair, "The cat sat on the mat", "The cat sat on the milk", *NAMES, method=method)
            for method in ("exact", "gradient")
        )
    np.testing.assert_allclose(fast.to_frame()["effect"], exact.to_frame()["effect"], atol=0.05, rtol=0.05)
    assert "The largest estimates hold" in fast.summary()


@pytest.mark.parametrize("family", ["GPT2", "Gemma2"])
def test_half_precision_is_close_to_full(family):
    model, reader = tiny(family)
    halved = deepcopy(model).bfloat16(), reader
    np.testing.assert_allclose(
        *(llm.heads(variant, CLEAN, *NAMES).values for variant in (halved, (model, reader))), atol=0.1
    )
    assert llm.inspect(halved, CLEAN, length=2).notes == ()


def test_what_cannot_be_verified_is_refused():
    normed_after = build("OPT", ffn_dim=24, word_embed_proj_dim=16, do_layer_norm_before=False, init_std=0.3)
    with pytest.raises(ModelError, match=r"cannot be verified.*does not simply add"):
        llm.heads(normed_after, CLEAN, *NAMES)
    with_sinks = build("GptOss", **_LLAMA, head_dim=8, num_local_experts=2, num_experts_per_tok=1)
    with pytest.raises(ModelError, match="do not sum to one"):
        llm.attention(with_sinks, CLEAN)
    recurrent = llm.inspect(build("Mamba", state_size=4), CLEAN, length=2)
    assert recurrent.attention is None and recurrent.lens is not None
    assert "none of its blocks returns attention weights" in recurrent.summary()


def test_a_lens_that_misses_the_models_logits_is_refused():
    model, _ = pair = tiny()
    model.model.norm.register_forward_hook(lambda _, args, output: output.cumsum(1))
    with pytest.raises(ModelError, match="differs from its own logits"):
        llm.lens(pair, CLEAN)


@pytest.mark.parametrize("fails_on", [None, 1, 3, 4])
def test_the_model_is_left_as_it_came(fails_on):
    model, _ = pair = tiny()
    passes = []

    def count(*_):
        passes.append(None)
        if len(passes) == fails_on:
            raise KeyboardInterrupt

    model.train().model.norm.register_forward_hook(count)
    before = state(model)
    if fails_on:
        with pytest.raises(KeyboardInterrupt):
            llm.attention(pair, CLEAN)
    else:
        llm.inspect(pair, CLEAN, length=2), llm.heads(pair, CLEAN, "Mary")
    assert state(model) == before
    assert model.config._attn_implementation == "sdpa"


def test_a_planted_previous_token_head_is_labelled():
    model, _ = pair = tiny("GPT2")
    back = torch.eye(256).roll(-1, 1)

    def plant(module, args, output):
        if (weights := output[1]) is not None:  # fused attention has none
            length = weights.shape[-1]
            weights[0, 1, 1:] = back[1:length, :length]

    model.transformer.h[1].attn.register_forward_hook(plant)
    result = llm.attention(pair, CLEAN)
    assert result.labels == {(1, 1): "previous-token"}
    assert result.previous[1, 1] == 1 and result.induction[1, 1] == 0


def test_a_long_prompt_keeps_the_largest_weights_and_owns_up_to_the_rest(monkeypatch):
    pair = tiny()
    whole = llm.attention(pair, CLEAN * 3).weights
    monkeypatch.setattr("unmask.llm.internals.attention.api._MAX_WEIGHTS", 1)
    cut = llm.attention(pair, CLEAN * 3)
    lost = np.isnan(cut.weights)
    np.testing.assert_array_equal(cut.weights[~lost], whole[~lost])
    np.testing.assert_allclose(cut.omitted, (whole * lost).sum(-1), atol=1e-5)
    assert lost.any() and ((whole * lost).max(-1) <= cut.kept[:, :-1, :, -1]).all()


def test_an_answer_of_several_tokens_is_followed_where_it_leaves_the_foil():
    pair = tiny()
    result = llm.heads(pair, "John gave", "a bottle of Mary", "a bottle of milk")
    assert (result.aim.token, result.aim.foil) == (" Mary", " milk")
    assert result.difference == pytest.approx(own_gap(pair, "John gave a bottle of"), abs=1e-5)
    assert "Only number 4 is followed" in result.summary()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda m: llm.patch(m, CLEAN, "The cat sat on the big mat. John gave", "Mary"),
            r"position 6 they read \[' mat'",
        ),
        (lambda m: llm.patch(m, CLEAN, CLEAN, "Mary"), "prompts are the same"),
        (lambda m: llm.patch(m, CLEAN, CORRUPTED, "Mary", budget=3), "needs 14 runs"),
        (lambda m: llm.patch(m, CLEAN, CORRUPTED, "Mary", method="fast"), "'exact' or 'gradient'"),
        (lambda m: llm.heads(m, CLEAN, ""), "answer is empty"),
        (lambda m: llm.heads(m, CLEAN, "Mary", "Mary"), "are the same"),
        (lambda m: llm.lens(m, CLEAN, foil="Mary"), "Give the answer too"),
        (lambda m: llm.attention(m, CLEAN, layers=[2]), "from 0 to 1"),
        (lambda m: llm.inspect(m, CLEAN * 40), "window"),
    ],
)
def test_bad_input_gets_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call(tiny())


def test_gpt2_has_its_known_name_movers_and_induction_heads():
    pair = pretrained("openai-community/gpt2")
    story = "<|endoftext|>After John and Mary went to the store, John gave a bottle of milk to"
    values = llm.heads(pair, story, "Mary", "John").values
    assert values[[9, 9, 10, 10, 11], [9, 6, 0, 7, 10]] == pytest.approx([2.07, 1.68, 0.73, -1.66, -1.12], abs=0.01)
    labels = llm.attention(pair, story).labels
    assert {labels[head] for head in ((5, 1), (5, 5), (6, 9), (7, 2), (7, 10))} == {"induction"}
    assert labels[4, 11] == "previous-token"
