"""Several inputs, time series, modules with other layouts, and a row's words, against the user's own call."""

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import brute_shapley
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unmask

generator = torch.Generator().manual_seed(0)
USERS, IDS = torch.randint(9, (6,), generator=generator), torch.randint(1, 9, (6, 2), generator=generator)
DENSE = torch.randn(6, 3, generator=generator)


class Recommender(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding.from_pretrained(torch.arange(9.0)[:, None])

    def forward(self, user, ids, dense):
        return self.table(user)[:, 0] * dense[:, 0] + self.table(ids).sum((1, 2)) + 5 * dense[:, 2]


class OfOneDict(Recommender):
    def forward(self, batch):
        return super().forward(**batch)


NET = Recommender()
FORMS = {
    "names": (NET, lambda rows: {"dense": DENSE[rows], "user": USERS[rows], "ids": IDS[rows]}),
    "positions": (NET, lambda rows: (USERS[rows], IDS[rows], DENSE[rows])),
    "one dict": (OfOneDict(), lambda rows: {"user": USERS[rows], "ids": IDS[rows], "dense": DENSE[rows]}),
    "function": (lambda *inputs: NET(*inputs), lambda rows: (USERS[rows], IDS[rows], DENSE[rows])),
}


def enumerated(row):
    table = torch.column_stack([USERS, IDS, DENSE])

    def payoff(masks):
        rows = torch.where(torch.tensor(masks)[:, None], table[row], table).reshape(-1, 6)
        return NET(rows[:, 0].long(), rows[:, 1:3].long(), rows[:, 3:]).reshape(len(masks), -1).mean(1)

    return brute_shapley(payoff, 6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("row", [2, slice(2, 3)])
def test_several_inputs_get_the_values_of_enumeration(form, row):
    model, take = FORMS[form]
    e = unmask.explain(model, take(row), take(slice(None)))
    assert e.values == pytest.approx(np.roll(enumerated(2), 3 if form == "names" else 0), abs=1e-4)
    assert e.output == pytest.approx(NET(USERS, IDS, DENSE)[2].item())
    assert "The share of each input" in e.to_html()


@pytest.mark.parametrize("form", ["names", "positions"])
def test_many_of_them_and_one_part_an_input(form, tmp_path):
    model, take = FORMS[form]
    many = unmask.explain_many(model, take(slice(4)), take(slice(None)), parts="input")
    assert many.output == pytest.approx(NET(USERS, IDS, DENSE)[:4])
    assert many.parts == (("dense", "user", "ids") if form == "names" else ("input 0", "input 1", "input 2"))
    assert unmask.load(many.save(tmp_path / "many.json"))[0].inputs == many[0].inputs


def test_a_picture_beside_a_table_is_cut_into_patches():
    def model(image, table):
        return image[:, :, :4, :4].sum((1, 2, 3)) + table[:, 1]

    e = unmask.explain(model, {"image": np.ones((3, 28, 28)), "table": np.array([7.0, 2])})
    assert dict(zip(e.parts, e.values, strict=True)) == pytest.approx(
        dict.fromkeys(e.parts, 0) | {"image, segment 0": 48, "table[1]": 2}, abs=1e-6
    )


HISTORY = pd.DataFrame(
    np.random.default_rng(0).normal(size=(30, 2)), pd.date_range("2026-03-01", periods=30), ["price", "rain"]
)


@pytest.mark.parametrize(
    ("parts", "planted"), [(None, "rain at 2026-03-28"), ("step", "2026-03-28"), ("column", "rain")]
)
def test_a_window_names_its_steps_and_columns(parts, planted):
    e = unmask.explain(
        lambda batch: 3 * batch[:, 1, 1], unmask.Window(HISTORY[-4:]), HISTORY[["rain", "price"]], parts=parts
    )
    assert e.parts[np.abs(e.values).argmax()] == planted
    assert e.values.sum() == pytest.approx(3 * (HISTORY.rain.iloc[-3] - HISTORY.rain[1:-2].mean()))
    assert unmask.check(lambda batch: 3 * batch[:, 1, 1], unmask.Window(HISTORY[-4:]), e, HISTORY).verdict == "faithful"
    (heat_map,) = (block for block in e.page().blocks if block.title == "Across the input")
    assert planted.rpartition(" ")[2] in heat_map.column_labels


class Forecaster(torch.nn.Module):
    def __init__(self, layout):
        super().__init__()
        self.layout, self.lstm = layout, torch.nn.LSTM(2, 3)
        for weight in self.parameters():
            torch.nn.init.normal_(weight, generator=generator)

    def forward(self, x):
        if self.layout == "batches of one":
            x = x.view(4, 1, 2)
        assert x.ndim == 2 or self.layout != "unbatched"
        return self.lstm(x)[0][-1].sum(-1, keepdim=True)


@pytest.mark.parametrize(
    ("layout", "shape"),
    [("steps first", (4, 1, 2)), ("steps first", (4, 2)), ("unbatched", (4, 2)), ("batches of one", (1, 4, 2))],
)
def test_other_layouts_of_a_batch(layout, shape):
    net, x = Forecaster(layout), torch.tensor(HISTORY[:4].to_numpy("float32"))
    expected = brute_shapley(
        lambda masks: [net((x * torch.tensor(mask)[:, None]).view(shape)).item() for mask in masks], 4
    )
    assert unmask.explain(net, x.view(shape), parts=0).values == pytest.approx(expected, abs=1e-5)
    assert unmask.explain(net, unmask.Window(HISTORY[:4]), parts="step").values == pytest.approx(expected, abs=1e-5)
    assert unmask.explain(net, x.view(shape), method="integrated_gradients").values.sum() == pytest.approx(
        expected.sum(), abs=0.02
    )


def test_a_module_that_packs_its_sequences_reads_every_kept_id():
    class Packing(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.lstm = torch.nn.Embedding.from_pretrained(torch.arange(9.0)[:, None]), torch.nn.LSTM(1, 1)

        def forward(self, ids):
            packed = torch.nn.utils.rnn.pack_padded_sequence(self.table(ids), (ids != 0).sum(1), True, False)
            return torch.nn.utils.rnn.pad_packed_sequence(packed, True)[0].eq(7).any(1).float()

    e = unmask.explain(Packing(), torch.tensor([3, 4, 7, 2, 0, 0]))
    assert e.values == pytest.approx([0, 0, 1, 0, 0, 0])


def test_a_text_column_is_opened_into_words():
    rows = pd.DataFrame({"message": ["it came broken", "it came quickly"] * 5, "price": np.arange(10.0)})
    columns = make_column_transformer((TfidfVectorizer(norm=None), "message"), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(rows, [1, 0] * 5)
    e = unmask.explain(model, rows[:1], rows, parts="word", target=1)
    without = model.decision_function(rows[:1].assign(message="it came"))[0]
    assert e.parts == ("it", "came", "broken", "price")
    assert e.values[2] == pytest.approx(model.decision_function(rows[:1])[0] - without)


class TwoTowers(torch.nn.Module):
    """Linear in a picture, a table and the embeddings of ids, which share a table."""

    def __init__(self):
        super().__init__()
        self.table, self.picture = torch.nn.Embedding(9, 4), torch.nn.Conv2d(1, 2, 3, bias=False)
        self.head = torch.nn.Linear(2 * 4 + 4 + 4 + 2 * 4 + 3, 1, bias=False)
        for weight in self.parameters():
            torch.nn.init.normal_(weight, generator=generator)

    def forward(self, user, item, ids, image, dense):
        towers = self.table(ids), self.table(item), self.table(user), self.picture(image), dense
        return self.head(torch.cat([tower.flatten(1) for tower in towers], 1))


PICTURES = torch.randn(6, 1, 4, 4, generator=generator)
TOWERS = {"dense": DENSE, "user": USERS, "item": USERS.roll(1).index_fill(0, torch.tensor(0), USERS[0])}
TOWERS |= {"ids": IDS, "image": PICTURES}


@pytest.mark.parametrize("row", [0, 1])  # in the first, two inputs hold the same id
def test_integrated_gradients_of_a_linear_model_of_several_inputs_are_its_occlusions(row):
    net, x = TwoTowers(), {name: rows[row] for name, rows in TOWERS.items()}
    e = unmask.explain(net, x, TOWERS, method="integrated_gradients")
    expected = []
    for name, rows in TOWERS.items():
        for element in torch.eye(rows[0].numel(), dtype=bool):
            changed = {key: value.expand_as(TOWERS[key]) for key, value in x.items()}
            changed[name] = torch.where(element.view(rows.shape[1:]), rows, x[name])
            expected.append(e.output - net(**changed).mean().item())
    assert e.values == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", ["gradient_x_input", "lrp"])
def test_each_of_several_inputs_gets_its_own_term(method):
    net, x = TwoTowers(), {name: rows[1] for name, rows in TOWERS.items()}
    e = unmask.explain(net, x, method=method, parts="input")
    weights = net.head.weight[0]
    assert e.values[:2] == pytest.approx(
        [(weights[-3:] @ DENSE[1]).item(), (weights[12:16] @ net.table(USERS[1])).item()], abs=1e-3
    )
    assert e.values.sum() == pytest.approx(e.output, abs=1e-3)


def test_the_gradient_in_several_inputs_of_floats_is_signed():
    class Product(torch.nn.Module):
        def forward(self, a, b):
            return a[:, 0] * b - a[:, 1]

    e = unmask.explain(Product(), (torch.tensor([2.0, 5]), torch.tensor(-3.0)), method="gradient")
    assert e.values.tolist() == [-3, -1, 2]


@pytest.mark.parametrize("method", ["cam", "grad_cam", "masked_cam"])
def test_activation_maps_refuse_several_inputs(method):
    with pytest.raises(unmask.InputError, match="one input, not several"):
        unmask.explain(TwoTowers(), {name: rows[1] for name, rows in TOWERS.items()}, method=method)
