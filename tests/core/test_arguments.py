"""One argument is held to one rule, whichever function takes it."""

import numpy as np
import pytest

import unmask
from unmask.core.arguments import whole_number

ROWS = np.random.default_rng(0).normal(size=(120, 4))
WORDS = unmask.glassbox.NGrams("a b a c")


def total(rows):
    return rows.sum(axis=1)


SEEDED = {
    "explain": lambda seed: unmask.explain(total, ROWS[0], ROWS, seed=seed),
    "check": lambda seed: unmask.check(total, ROWS[0], ROWS[0], ROWS, seed=seed),
    "audit": lambda seed: unmask.audit(total, ROWS, total(ROWS), seed=seed),
    "counterfactuals": lambda seed: unmask.counterfactuals(total, ROWS[0], ROWS, seed=seed),
    "trace": lambda seed: unmask.glassbox.trace(total, ROWS[0], ROWS, seed=seed),
    "n-grams": lambda seed: WORDS.generate(seed=seed),
    "consistency": lambda seed: unmask.llm.consistency(str.upper, "Who?", seed=seed),
}


@pytest.mark.parametrize("seed", [-1, 1.0, True, None, "1"])
@pytest.mark.parametrize("name", SEEDED)
def test_a_bad_seed_gets_one_message(name, seed):
    with pytest.raises(unmask.InputError) as caught:
        SEEDED[name](seed)
    assert str(caught.value) == f"seed must be a whole number of 0 or more, not {seed!r}."


def test_numpy_integers_are_whole_and_the_limits_are_included():
    assert [whole_number("n", number, 2, 5) for number in (np.int8(2), 5)] == [2, 5]
    with pytest.raises(unmask.InputError, match="from 2 to 5, not 6"):
        whole_number("n", 6, 2, 5)


@pytest.mark.parametrize("settings", [{"samples": 100.5}, {"samples": "100"}, {"width": "wide"}, {"width": np.nan}])
def test_a_methods_settings_are_held_to_their_types(settings):
    with pytest.raises(unmask.InputError, match=next(iter(settings))):
        unmask.Lime(**settings)
