"""Explain every row of a Spark DataFrame with `mapInPandas`, on a local Spark.

It needs pyspark, pyarrow and Java. On a cluster, the workers need unmask and the model's libraries too.
"""

import os
import sys

import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql.types import DoubleType, StructField, StructType
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor

import unmask


def with_values(rows, explainer, key):
    """A Spark DataFrame of the column `key`, and a column of values for each part."""
    parts = list(explainer.parts)
    shared = rows.sparkSession.sparkContext.broadcast(explainer)  # each Python worker unpickles and prepares it once

    def explain(batches):
        for batch in batches:
            values = pd.DataFrame(shared.value.values(batch), index=batch.index, columns=parts)
            yield pd.concat([batch[key], values], axis=1)

    schema = StructType([rows.schema[key], *(StructField(part, DoubleType()) for part in parts)])
    return rows.mapInPandas(explain, schema)


def local_spark():
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    return (
        builder.config("spark.driver.bindAddress", "127.0.0.1").config("spark.driver.host", "127.0.0.1").getOrCreate()
    )


def train():
    patients, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    return GradientBoostingRegressor(random_state=0).fit(patients, progression), patients


if __name__ == "__main__":
    model, patients = train()
    explainer = unmask.Explainer(model, patients.sample(100, random_state=0))
    with local_spark() as spark:
        rows = spark.createDataFrame(patients.rename_axis("patient").reset_index())
        print(with_values(rows, explainer, "patient").limit(5).toPandas().round(1).to_string(index=False))
