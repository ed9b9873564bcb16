"""Reasons for a calibrated five-fold Pipeline with a cut-off of 20%, beside shap's permutation explainer.

Usage: principal_reasons.py [german | adult] [speed | quality]
"""

import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import shap
from common import adult, german_credit, header, show, timed
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unmask

ROWS, COMPARED, BACKGROUND = 500, 12, 200


def fit(table, labels):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    steps = make_column_transformer((encoder, list(table.select_dtypes(exclude="number"))), remainder=StandardScaler())
    pipeline = make_pipeline(steps, HistGradientBoostingClassifier(max_depth=4, random_state=0))
    return FixedThresholdClassifier(CalibratedClassifierCV(pipeline, cv=5), threshold=0.2).fit(table, labels)


def speed(model, table, background):
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.pkl").write_bytes(pickle.dumps(model))
        background.to_csv(folder / "past.csv", index=False)
        command = "unmask reasons model.pkl new.csv --trust-pickle --background past.csv --adverse 1 -o reasons.csv"
        for rows in (table[model.predict(table) == 1][:1], table[:ROWS]):
            rows.to_csv(folder / "new.csv", index=False)
            result, seconds = timed(lambda rows=rows: unmask.reasons(model, rows, background, 1))
            arguments = [sys.executable, "-m", *command.split()]
            ran = timed(lambda a=arguments: subprocess.run(a, cwd=folder, check=True, capture_output=True))[1]
            ours, saved = (
                t.filter(regex="^reason").fillna("") for t in (result.to_frame(), pd.read_csv(folder / "reasons.csv"))
            )
            counts = {key: result.counts[key] for key in ("rows", "adverse", "uncertain")}
            yield counts | {
                "Python, s": seconds,
                "command, s": ran,
                "same": (ours.to_numpy() == saved.to_numpy()).all(),
            }


def quality(model, table, background):
    """shap sees each cell as its row's position in the table, as its maskers take only numbers."""
    rows, others = table[model.predict(table) == 1][:COMPARED], background[model.predict(background) == 0]
    both = pd.concat([rows, others])
    positions = np.column_stack(
        [pd.Series(np.arange(len(both))).groupby(both[c].to_numpy()).transform("min") for c in both]
    )

    def predict(cells):
        frame = pd.DataFrame({c: both[c].array.take(cells[:, i].astype(int)) for i, c in enumerate(both)})
        return model.predict_proba(frame)[:, 1]

    def peer(seed):
        masker = shap.maskers.Independent(positions[len(rows) :].astype(float), max_samples=len(others))
        explainer = shap.PermutationExplainer(predict, masker, seed=seed)
        values = explainer(positions[: len(rows)].astype(float), batch_size=500, silent=True).values
        return [tuple(table.columns[i] for i in np.argsort(-row)[:4] if row[i] > 0) for row in values]

    def ours(seed):
        found = unmask.reasons(model, rows, background, 1, seed=seed, scale="probability").to_frame()
        return [tuple(row.dropna()) for _, row in found.filter(regex="^reason").iterrows()]

    runs = {
        name: [timed(lambda s=seed, f=tool: f(s)) for seed in (0, 1)]
        for name, tool in (("unmask", ours), ("shap", peer))
    }
    for name, ((first, a), (second, b)) in runs.items():
        yield {
            "tool": name,
            "rows": len(rows),
            "s a row": min(a, b) / len(rows),
            "changed by the seed": sum(x != y for x, y in zip(first, second, strict=True)),
            "same as unmask's": sum(x == y for x, y in zip(first, runs["unmask"][0][0], strict=True)),
        }


if __name__ == "__main__":
    header("Principal reasons", "scikit-learn", "shap")
    data, measures = {"german": german_credit, "adult": adult}, {"speed": speed, "quality": quality}
    for name in [name for name in data if name in sys.argv] or data:
        table, labels = data[name]()
        model = fit(table[ROWS // 2 : 6000], labels[ROWS // 2 : 6000])
        background = table[ROWS : ROWS + BACKGROUND]
        unmask.reasons(model, table[:10], background, 1)  # compiles
        for measure in [measure for measure in measures if measure in sys.argv] or measures:
            print(f"## {name}: {measure}\n")
            show(list(measures[measure](model, table, background)))
