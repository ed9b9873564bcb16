import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmask.core.errors import InputError
from unmask.core.schema import match_categories, match_names


@given(
    st.lists(st.text("aA _-1", max_size=3), unique=True).flatmap(lambda n: st.tuples(st.just(n), st.permutations(n)))
)
def test_exact_names_are_found_however_alike_they_are(orders):
    wanted, offered = orders
    assert [offered[place] for place in match_names(wanted, offered, "The row")] == wanted


@pytest.mark.parametrize("name", ["Hours per week ", "hours-per-week", "hours.per.week", "ＨＯＵＲＳ_per\u00a0week"])
def test_names_survive_retyping_and_the_renaming_that_libraries_do(name):
    assert match_names(["hours_per_week"], ["age", name], "The row") == [1]


@pytest.mark.parametrize(
    ("wanted", "offered", "cause"),
    [
        (["a", "A"], ["a"], "lacks the column 'A'"),
        (["lag_1"], ["lag_-1"], "lacks"),
        (["a"], ["a", "a"], "duplicate"),
        (["ab"], ["AB", "Ab"], "ambiguous"),
        (["ab", "Ab"], ["AB"], "ambiguous"),
    ],
)
def test_names_are_never_guessed(wanted, offered, cause):
    with pytest.raises(InputError, match=cause):
        match_names(wanted, offered, "The row")


def test_a_value_matches_only_the_one_category_that_it_spells():
    categories = [" Private", "us", "US", 2, "007", "café"]
    matches = match_categories(["private", "US", "Us", "2", "70", 7, "cafe\u0301", "cafe"], categories)
    assert matches == {"private": " Private", "US": "US", "2": 2, 7: "007", "cafe\u0301": "café"}
