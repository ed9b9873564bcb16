"""Numbers print alike, and stay true when they are rounded."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import unmask
from unmask.report.words import aligned, cell_text, margin, number, read

FLOATS = st.floats(-1e18, 1e18)


@pytest.mark.parametrize(
    ("column", "cell", "shown"),
    [
        ("loan", 2500, "2,500"),
        ("loan", 1950.0, "1,950"),
        ("YearBuilt", 1950.0, "1950"),
        ("yr_sold", 2008, "2008"),
        ("Yearly income", 2000, "2,000"),
        ("fee per year", 2000, "2,000"),
        ("income last year", 31000, "31,000"),
        ("zip code", 94110, "94110"),
        ("price", 211242.69262586985, "211,243"),
    ],
)
def test_digits_are_grouped_except_in_years_and_codes(column, cell, shown):
    assert cell_text(cell, column=column) == shown


@given(FLOATS, st.floats(-1e-3, 1e-3))
def test_a_number_stays_on_its_side_of_another(value, gap):
    other = value * (1 + gap)
    assert np.sign(read(number(value, beside=[other])) - other) == np.sign(value - other)


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (12345.6, 1380, "+12,300 ± 1,400"),
        (12345.6, 4200, "+12,000 ± 5,000"),
        (-0.4567, 0.052, "-0.46 ± 0.06"),
        (0.4567, 1e-6, "+0.457 ± 0.001"),
        (4.567e-5, 8e-6, "+4.6e-05 ± 8e-06"),
    ],
)
def test_a_value_has_no_more_digits_than_its_error_allows(value, error, shown):
    assert f"{aligned(value, abs(value), error=error)} ± {margin(error, abs(value))}" == shown


@given(st.floats(1e-9, 1e14), st.floats(1e-9, 1e14))
def test_an_error_is_never_understated(error, peak):
    assert error * (1 - 1e-6) <= read(margin(error, peak))


def test_pages_write_years_and_amounts_alike():
    rng = np.random.default_rng(0)
    homes = pd.DataFrame({"year built": rng.integers(1900, 2011, 200), "area": rng.uniform(1000, 4000, 200)})
    homes.iloc[0] = 1950, 2500.123456789
    model = LinearRegression().fit(homes, homes @ [1000.1, 70.3])
    summary = unmask.explain(model, homes[:1], homes).summary()
    assert "(1950)" in summary and "(2,500.12)" in summary
    page = unmask.explain_many(model, homes, homes[:20]).to_html()
    assert ">1960<" in page and ">1,960<" not in page
    wanted = model.predict(homes[:1])[0] * 1.01
    summary = unmask.counterfactuals(model, homes[:1], homes, target=(wanted, None), fixed=["year built"]).summary()
    assert f"at least {wanted:,.0f}" in summary and "instead of 2,500.12," in summary
