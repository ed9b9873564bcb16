"""What noticing correlated columns costs, how often it finds a planted pair, and how often it is wrong.

Usage: correlated_columns.py [TRIALS, default 500]
"""

import sys

import numpy as np
import pandas as pd
from common import header, show, timed

from unmask.inputs.table.correlated import correlation_note
from unmask.inputs.table.grouping import group_columns


def independent(rng, rows, columns):
    """Measurements, counts, rare flags and skewed categories, in turn."""
    draws = (
        lambda: rng.normal(size=rows),
        lambda: rng.poisson(0.5, rows),
        lambda: rng.random(rows) < 0.05,
        lambda: rng.zipf(1.7, rows).astype(str),
    )
    return pd.DataFrame({f"c{i}": draws[i % len(draws)]() for i in range(columns)})


def notices(table):
    return bool(correlation_note(table, {str(name): [i] for i, name in enumerate(table)}))


def costs(rng):
    for rows, columns in ((100, 20), (100_000, 20), (1000, 2000)):
        tables = {"numbers": pd.DataFrame(rng.normal(size=(rows, columns))), "mixed": independent(rng, rows, columns)}
        for kind, table in tables.items():
            notice = timed(lambda table=table: notices(table), 30)[1]
            join = timed(lambda table=table: group_columns(table, "correlated"), 1 if columns > 100 else 5)[1]
            yield {"rows": rows, "columns": columns, "kind": kind, "notice, ms": 1e3 * notice, "join, ms": 1e3 * join}


def rates(rng, trials):
    for rows in (30, 100, 300):
        alarms = sum(notices(independent(rng, rows, 20)) for _ in range(trials))
        found = {}
        for rho in (0.7, 0.9, 0.95):
            tables = (independent(rng, rows, 19) for _ in range(trials // 5))
            noise = np.sqrt(1 - rho**2)
            found[f"found at {rho}"] = np.mean(
                [notices(table.assign(twin=rho * table.c0 + noise * rng.normal(size=rows))) for table in tables]
            )
        yield {"rows": rows, "false alarms": alarms, "of": trials, **found}


if __name__ == "__main__":
    header("Correlated columns", "pandas")
    show(pd.DataFrame(costs(np.random.default_rng(0))))
    show(pd.DataFrame(rates(np.random.default_rng(1), int(sys.argv[1]) if sys.argv[1:] else 500)))
