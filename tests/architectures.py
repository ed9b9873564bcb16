"""Small, unmodified networks of many families, with every bias and other added constant set to zero."""

import torch
import transformers as hf
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence

TEXT = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
TEXT |= {"num_labels": 3, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "initializer_range": 0.3}
DECODER = TEXT | {"num_key_value_heads": 1, "head_dim": 8}
PATCHES = {"image_size": 32, "patch_size": 4, "num_labels": 3, "initializer_range": 0.3}
STAGES = {"depths": [1, 2], "hidden_sizes": [8, 16], "num_labels": 3, "num_stages": 2, "initializer_range": 0.3}
PICTURE, SERIES, TOKENS = (3, 32, 32), (9, 4), None


class Wrapped(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


class Recurrent(nn.Module):
    def __init__(self, kind, packed=False, **options):
        super().__init__()
        self.layer, self.packed = kind(4, 6, 2, batch_first=True, bidirectional=True, **options), packed
        self.head = nn.Linear(2 * (options.get("proj_size") or 6), 3)

    def forward(self, x):
        if not self.packed:
            return self.head(self.layer(x)[0].mean(1))
        both = pack_padded_sequence(torch.cat([x, x.flip(1)]), [9] * len(x) + [5] * len(x), batch_first=True)
        return self.head(sum(self.layer(both)[1][0][-2:].transpose(0, 1).flatten(1).chunk(2)))


class Cells(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.head = nn.LSTMCell(4, 6), nn.GRUCell(6, 6), nn.Linear(6, 3)

    def forward(self, x):
        state = hidden = None
        for step in x.unbind(1):
            state = self.first(step, state)
            hidden = self.second(state[0], hidden)
        return self.head(hidden)


class Residual(nn.Module):
    """One ReLU object and one convolution serve twice, everything is done in place, and a gate squeezes and excites."""

    def __init__(self):
        super().__init__()
        self.stem, self.shared = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect")
        self.norm, self.groups, self.relu = nn.BatchNorm2d(8), nn.GroupNorm(2, 8), nn.ReLU(inplace=True)
        self.gate, self.head = nn.Conv2d(8, 8, 1), nn.Linear(8, 3)

    def forward(self, x):
        x = self.relu(self.stem(x))
        out = self.groups(self.shared(self.relu(self.norm(self.shared(x)))))
        out += x
        out = functional.silu(out, inplace=True)
        out = out * self.gate(out.mean((2, 3), keepdim=True)).sigmoid()
        return self.head(functional.max_pool2d(out, 2).mean((2, 3)))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
        self.layers, self.pool = nn.TransformerEncoder(layer, 2), nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, x):
        x = self.layers(x)
        return self.pool(x[:, :1], x, x)[0][:, 0]


def text(family, settings=TEXT, **more):
    config = getattr(hf, f"{family}Config")(**settings, **more)
    return lambda: getattr(hf, f"{family}ForSequenceClassification")(config), TOKENS


def vision(family, **settings):
    return lambda: getattr(hf, f"{family}ForImageClassification")(getattr(hf, f"{family}Config")(**settings)), PICTURE


def cnn():
    convolutions = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 6, 3), nn.LeakyReLU(), nn.AvgPool2d(4)
    return nn.Sequential(*convolutions, nn.Flatten(), nn.Dropout(), nn.Linear(54, 3))


def mlp():
    return nn.Sequential(nn.Linear(12, 16), nn.GELU(), nn.Linear(16, 16), nn.Tanh(), nn.GLU(), nn.Linear(8, 3))


ARCHITECTURES = {
    "MLP": (mlp, (12,)),
    "CNN": (cnn, PICTURE),
    "in-place residual": (Residual, PICTURE),
    "ResNet": vision("ResNet", embedding_size=8, **STAGES),
    "ConvNeXt": vision("ConvNext", layer_scale_init_value=0.5, **STAGES),
    "ConvNeXt V2": vision("ConvNextV2", **STAGES),
    "MobileNet V2": vision("MobileNetV2", depth_multiplier=0.25, num_labels=3, initializer_range=0.3),
    "ViT": vision("ViT", **TEXT | PATCHES),
    "Swin": vision("Swin", embed_dim=8, depths=[2, 1], num_heads=[2, 2], window_size=4, **PATCHES),
    "torch's transformer": (Encoder, SERIES),
    "BERT": text("Bert"),
    "BERT, eager": text("Bert", attn_implementation="eager"),
    "DeBERTa": text("DebertaV2", pooler_hidden_size=16, relative_attention=True, pos_att_type=["c2p", "p2c"]),
    "GPT-2": text("GPT2"),
    "Llama": text("Llama", DECODER),
    "Qwen3, eager": text("Qwen3", DECODER, attn_implementation="eager"),
    "Gemma 2": text("Gemma2", DECODER, attn_implementation="eager"),
    "LSTM": (lambda: Recurrent(nn.LSTM, proj_size=3), SERIES),
    "LSTM, packed": (lambda: Recurrent(nn.LSTM, packed=True), SERIES),
    "GRU": (lambda: Recurrent(nn.GRU, bias=False), SERIES),
    "RNN": (lambda: Recurrent(nn.RNN), SERIES),
    "cells": (Cells, SERIES),
}
_ADDED = ("bias", "running_mean", "position_embeddings", "token_type", "cls_token", "wpe")


def build(name, device="cpu", biased=False):
    """The network and an input for it."""
    make, shape = ARCHITECTURES[name]
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        network = make().eval()
        for key, tensor in network.state_dict().items():
            if tensor.is_floating_point() and any(word in key for word in _ADDED):
                tensor.normal_(0, 0.1 * biased)
            elif tensor.is_floating_point() and tensor.ndim == 1 and "freq" not in key:
                tensor.uniform_(0.5, 1.5)
        return network.to(device), (torch.randint(3, 50, (10,)) if shape is None else torch.randn(shape)).to(device)
