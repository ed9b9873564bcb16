"""The web service and the Spark job, run for real."""

import json
import runpy
import shutil
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread
from wsgiref.simple_server import make_server

import numpy as np
import pandas as pd
import pytest

import unmask

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_web_service_gives_the_models_risk_and_names_what_is_wrong_with_a_request():
    service = runpy.run_path(str(EXAMPLES / "web_service.py"))
    applicant = service["APPLICANT"]

    def post(body):
        with make_server("127.0.0.1", 0, service["application"]) as server:
            (thread := Thread(target=server.handle_request)).start()
            connection = HTTPConnection("127.0.0.1", server.server_port, timeout=60)
            connection.request("POST", "/", body)
            with connection.getresponse() as response:
                result = response.status, json.load(response)
            thread.join()
            connection.close()
        return result

    for debt in (19_000, 2_500.5):
        status, result = post(json.dumps(row := applicant | {"debt": debt}))
        assert status == 200 and list(result["log_odds"]) == list(applicant)
        assert result["risk"] == pytest.approx(service["model"].predict_proba(pd.DataFrame([row]))[0, 1])
    assert service["explainer"].compiled
    status, result = post(json.dumps(applicant | {"home": "rnet"}))
    assert status == 422 and "Did you mean 'rent'?" in result["error"]
    assert [post(body)[0] for body in ("", "{", "[]", '{"debt": [1, 2]}', "{}")] == [400, 400, 400, 400, 422]


@pytest.mark.filterwarnings("ignore")
def test_spark_gives_the_values_of_explain_many(monkeypatch):
    pytest.importorskip("pyspark")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    job = runpy.run_path(str(EXAMPLES / "spark_job.py"))
    model, patients = job["train"]()
    with job["local_spark"]() as spark:
        rows = spark.createDataFrame(patients.rename_axis("patient").reset_index()).repartition(3)
        found = job["with_values"](rows, unmask.Explainer(model, patients[:50]), "patient").toPandas()
    expected = unmask.explain_many(model, patients, patients[:50], check=False)
    np.testing.assert_allclose(
        found.set_index("patient").sort_index()[list(expected.parts)], expected.values, atol=1e-9
    )
