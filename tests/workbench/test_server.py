"""The workbench's server, on loopback: its replies are the library's, and it keeps its limits."""

import http.client
import json
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unmask
from unmask.demo import loans
from unmask.report.html import fragment
from unmask.workbench import app, jobs

ROWS, LABELS = loans.history(400)
MODEL = loans.train(ROWS, LABELS)


def request(url, path, body=None, headers=(), token=True):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.hostname, address.port)
    connection.request("GET" if body is None else "POST", f"{path}?{address.query * token}", body, dict(headers))
    return connection.getresponse()


def ask(workbench, action, **message):
    lines = request(workbench.url, f"/api/{action}", json.dumps(message)).read().splitlines()
    return [reply for reply in map(json.loads, lines) if "progress" not in reply]


@pytest.fixture(scope="module")
def workbench():
    with unmask.serve(MODEL, ROWS.set_axis(ROWS.index + 1000), LABELS) as running:
        yield running


def shown(result):
    """A report without its count of model calls, which is lower once a handle has verified its trees."""
    return re.sub(r"</th><td>[\d,]+</td>", "", result if isinstance(result, str) else fragment(result.page()))


def rerun(reply, model, inputs):
    names = {"model": model, "inputs": inputs}
    exec(reply["python"], names)
    return names


@pytest.mark.parametrize(
    "cells", [{}, {"Loan amount": 1234.5, "Housing": "owns"}, {"Years in job": None, "Missed payments": 4}]
)
def test_an_edit_gets_the_librarys_report_and_the_python_call_gives_it_too(workbench, cells):
    answer, values, done = ask(workbench, "explain", case=7, edit={"cells": cells})
    row = ROWS.iloc[[7]].assign(**{name: np.nan if cell is None else cell for name, cell in cells.items()})
    expected = unmask.explain(MODEL, row, ROWS.sample(100, random_state=0))
    assert expected.prediction == MODEL.predict(row)[0]
    assert shown(done["html"]) == shown(expected) == shown(rerun(done, MODEL, ROWS)["result"])
    assert (answer["stage"], values["stage"]) == ("answer", "values")
    assert f"<bdi>{expected.prediction}</bdi>" in answer["html"]
    assert "Checking" in values["html"]
    assert "Faithful" not in values["html"]


@pytest.mark.parametrize("kind", ["rows of an array", "arrays of pixels", "pictures"])
def test_the_python_call_repeats_other_inputs(kind):
    rng = np.random.default_rng(0)
    if kind == "rows of an array":
        inputs, edit, model = rng.integers(9, size=(30, 3)), {"cells": {"x1": 2.5}}, lambda rows: rows @ [1, 2, 3]
    else:
        inputs, edit = rng.integers(255, size=(4, 32, 32, 3), dtype=np.uint8), {"dabs": [[0.2, 0.2, 0.3]]}
        inputs = list(map(Image.fromarray, inputs)) if kind == "pictures" else inputs
        model = lambda images: np.array([np.asarray(image)[:8, :8].mean() for image in images])  # noqa: E731
    with unmask.serve(model, inputs) as running:
        done = ask(running, "explain", case=2, edit=edit)[-1]
    names = rerun(done, model, inputs)
    assert done["html"] == fragment(names["result"].page())
    corner = {"rows of an array": inputs[2:3] @ [1, 0, 3] + 5 if kind[0] == "r" else 0, "pictures": 128}
    assert names["result"].output == pytest.approx(corner.get(kind, np.min(inputs[2])))


def test_browsing_sorts_filters_and_searches_as_pandas_does(workbench):
    def cases(**query):
        (page,) = ask(workbench, "browse", **query)
        return page["total"], [row["case"] for row in page["rows"]]

    def expected(rows):
        return len(rows), rows.index[:50].tolist()

    key = {name: str(place) for place, name in enumerate(ROWS)}
    wrong, income = MODEL.predict(ROWS) != LABELS, ROWS["Yearly income"]
    assert cases(filters=[{"key": "error", "value": "wrong"}]) == expected(ROWS[wrong])
    assert cases(filters=[{"key": key["Yearly income"], "value": "30,000..40000"}]) == expected(
        ROWS[income.between(3e4, 4e4)]
    )
    assert cases(filters=[{"key": key["Years in job"], "value": "missing"}]) == expected(
        ROWS[ROWS["Years in job"].isna()]
    )
    assert cases(search="OWN car") == expected(ROWS[(ROWS.Housing == "owns") & (ROWS.Purpose == "car")])
    by_years = ROWS.sort_values("Years in job", ascending=False, kind="stable")
    assert cases(sort=key["Years in job"], descending=True, offset=350) == (400, by_years.index[350:].tolist())
    assert cases(sort="score")[1][0] == MODEL.predict_proba(ROWS)[:, 1].argmin()
    assert cases(search="no such thing") == (0, [])


def test_a_pasted_row_is_read_with_or_without_its_header(workbench):
    row = ROWS.iloc[[3]]
    texts = row.to_csv(index=False, sep=";"), row.to_csv(index=False, header=False, sep="\t"), row.iloc[0].to_json()
    assert all(
        ask(workbench, "parse", text=text)[0]["edit"]["cells"] == ask(workbench, "case", case=3)[0]["content"]
        for text in texts
    )


@pytest.mark.parametrize(
    ("action", "message", "cause"),
    [
        ("explain", {"case": 400}, "no case 400"),
        ("explain", {"case": "../model.pkl"}, "malformed"),
        ("explain", {"case": 0, "edit": {"cells": {"Savings": "lots"}}}, "takes a number"),
        ("explain", {"case": 0, "edit": {"cells": {"Nope": 1}}}, "no column"),
        ("explain", {"case": 0, "challenger": True}, "no challenger"),
        ("browse", {"sort": "99"}, "no column"),
        ("parse", {"text": "1,2"}, "one row"),
        ("picture", {"case": 0}, "kind image"),
    ],
)
def test_a_bad_request_gets_its_cause(workbench, action, message, cause):
    assert cause in ask(workbench, action, **message)[-1]["error"]


def test_the_token_the_host_and_the_origin_are_checked(workbench):
    url = workbench.url
    assert url.startswith("http://127.0.0.1:")
    allowed = request(url, "/")
    assert allowed.status == 200
    assert "script-src 'self';" in allowed.getheader("Content-Security-Policy")
    for path, body in (("/", None), ("/assets/app.js", None), ("/thumbnails/0", None), ("/api/about", "{}")):
        assert request(url, path, body, token=False).status == 403
        assert request(url[:-1], path, body).status == 403
        assert request(url, path, body, {"Host": "other.example"}).status == 403
        assert request(url, path, body, {"Origin": "http://other.example"}).status == 403
    assert request(url, "/assets/..%2Fapi.py").status == 404


def test_an_upload_past_the_limit_is_refused(workbench, monkeypatch):
    monkeypatch.setattr(app, "MOST_BYTES", 100)
    assert request(workbench.url, "/api/parse", json.dumps({"text": "x" * 200})).status == 413


def test_ten_people_at_once_each_get_their_own_reply(workbench):
    def edit(case):
        return ask(workbench, "explain", case=case, edit={"cells": {"Savings": 100 * case}})[-1]["html"]

    with ThreadPoolExecutor(10) as pool:
        together = list(pool.map(edit, range(20)))
    background = ROWS.sample(100, random_state=0)
    alone = (unmask.explain(MODEL, ROWS.iloc[[case]].assign(Savings=100 * case), background) for case in range(20))
    assert list(map(shown, together)) == list(map(shown, alone))


def test_work_that_nobody_waits_for_stops_and_the_queue_has_a_limit(monkeypatch):
    entered, go_on, batches = threading.Event(), threading.Event(), []

    def slow(rows):
        if len(rows) > 1000:
            batches.append(len(rows))
            entered.set()
            go_on.wait(20)
        return np.sin(rows.to_numpy()).prod(axis=1)

    monkeypatch.setattr(jobs, "MOST_JOBS", 1)
    with unmask.serve(slow, pd.DataFrame(np.random.default_rng(0).normal(size=(100, 40))).add_prefix("x")) as running:
        waiting = request(running.url, "/api/explain", '{"case": 0}')
        assert entered.wait(20)
        assert "busy" in ask(running, "about")[0]["error"]
        waiting.close()
        (job,) = running._jobs.active
        assert job.wait(20)
        go_on.set()
        while running._jobs.active:
            time.sleep(0.01)
    assert len(batches) == 1


def test_the_demo_prints_its_address_and_stops_at_ctrl_c():
    command = [sys.executable, "-m", "unmask", "demo", "--serve", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        url = next(line for line in process.stdout if "http://" in line).split()[-1]
        assert request(url, "/").status == 200
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (0, "")


def test_every_kind_of_column_has_a_curve_and_a_date_is_never_guessed():
    rows = pd.DataFrame({"flag": [True, False] * 20, "town": ["Ayr", "Bath", None, "Cork"] * 10})
    rows = rows.assign(
        kind=pd.Categorical(["x", "y"] * 20, ["x", "y", "z"]), day=pd.date_range("2020-01-01", periods=40)
    )

    def model(x):
        return (100.0 * x["flag"] + 20 * (x["town"] == "Bath") + (x["kind"] == "y") + x["day"].dt.day).to_numpy(float)

    with unmask.serve(model, rows) as running:
        for case in (0, 2):
            for column, shows in {"flag": "False", "town": "Bath", "kind": ">y<", "day": "2020-01"}.items():
                assert shows in ask(running, "curve", case=case, column=column)[-1]["html"]
        for day in ("04/03/2020", "2020-03-04T00:00+02:00"):
            assert "like 2024-12-31" in ask(running, "explain", case=0, edit={"cells": {"day": day}})[-1]["error"]
