"""How long does a full `audit` of a boosted model on all of Adult take? Target: under a minute on two cores,
and at most 40 times the model's own prediction of the same rows.

Usage: audit_speed.py [ROWS of each file, default all]
"""

import sys
from time import process_time

import common
import pandas as pd
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

import unmask

if __name__ == "__main__":
    common.header("Audit of a boosted model on Adult", "lightgbm")
    most = int(sys.argv[1]) if len(sys.argv) > 1 else None
    files = [
        pd.read_csv(common.data(f"adult/*{split}"), skipinitialspace=True, nrows=most) for split in ("train", "test")
    ]
    table, cut = pd.concat(files, ignore_index=True), len(files[0])
    labels, table = table.iloc[:, -1].str.startswith(">").astype(int), table.iloc[:, :-1]
    table = table.astype({name: "category" for name, column in table.items() if column.dtype.kind != "i"})
    train, rows = (table[:cut], labels[:cut]), []
    for model in (
        LGBMClassifier(n_estimators=300, verbose=-1),
        XGBClassifier(n_estimators=300, enable_categorical=True),
    ):
        model.fit(*train)
        for name, start in (("test rows, with train=", cut), ("all rows, with train=", 0)):
            began = process_time()
            model.predict_proba(table[start:])
            own, began = process_time() - began, process_time()
            result, seconds = common.timed(
                lambda model=model, start=start: unmask.audit(
                    model, table[start:], labels[start:], train, ["sex", "race"]
                )
            )
            spent = {"seconds": seconds, "CPU seconds": process_time() - began, "calls": result.calls}
            spent["times the model's own"] = spent["CPU seconds"] / own
            rows.append({"model": type(model).__name__, "inputs": name, "rows": result.size, **spent})
    common.show(rows)
