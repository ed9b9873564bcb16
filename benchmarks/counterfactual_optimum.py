"""The nearest counterfactual on small forests, beside brute force over every cell of the threshold grid.

    python counterfactual_optimum.py [FORESTS]

Brute force may step past a threshold by one float32; unmask by one step of the column, a thousandth of a MAD or less.
"""

import sys
from itertools import product
from time import process_time

import numpy as np
from common import header, show
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingClassifier, RandomForestClassifier

import unmask

KINDS = RandomForestClassifier, ExtraTreesClassifier, GradientBoostingClassifier


def brute_force(forest, row, mad):
    trees, sides = [tree.tree_ for tree in np.ravel(forest.estimators_)], []
    for column, value in enumerate(row):
        cuts = np.float32(np.concatenate([tree.threshold[tree.feature == column] for tree in trees]))
        sides.append(np.unique([value, *np.nextafter(cuts, np.where(cuts < value, -np.inf, np.inf), dtype="float32")]))
    grid = np.array(list(product(*sides)))
    other = forest.predict(grid) != forest.predict([row])[0]
    return (np.abs(grid[other] - row) / mad).sum(axis=1).min(initial=np.inf)


def main(forests=30):
    header(f"Counterfactuals on {forests} small forests, 3 rows each", "scikit-learn", "scipy")
    records = []
    for seed in range(int(forests)):
        data, labels = make_classification(
            400, 4, n_informative=4, n_redundant=0, n_classes=2 + seed % 2, random_state=seed
        )
        data, kind = np.float32(data).astype(float), KINDS[seed % 3]
        trees = 3 if kind is GradientBoostingClassifier and seed % 2 else 9
        forest = kind(n_estimators=trees, max_depth=3, random_state=seed).fit(data, labels)
        mad = np.median(np.abs(data - np.median(data, axis=0)), axis=0)
        for row in data[:3]:
            best, start = brute_force(forest, row, mad), process_time()
            result = unmask.counterfactuals(forest, row, data, count=1, robust=False)
            seconds = process_time() - start
            searched = unmask.counterfactuals(forest, row, data, count=1, robust=False, prove=False)
            excess, search = (run.distances.min(initial=np.inf) - best for run in (result, searched))
            if not result.proved:
                print(f"Forest {seed} has no proof: {result.obstacle}.")
            records.append([result.proved, abs(excess) < 4e-3, abs(excess), abs(search) < 4e-3, seconds])
    proved, equal, excess, searched, seconds = np.array(records, float).T
    figures = {
        "proved": proved.mean(),
        "equal to the optimum, within a step a column": equal.mean(),
        "largest difference, MADs": excess.max(),
        "equal without the solver": searched.mean(),
        "median seconds": np.median(seconds),
    }
    show({"unmask": figures})


if __name__ == "__main__":
    main(*sys.argv[1:])
