"""A web service that explains each of its decisions, with only the standard library around it.

Usage: web_service.py [PORT, default 8000]. It listens on this machine alone, and prints a request to try.
`application` is a WSGI application, so any WSGI server can run it.
"""

import json
import sys
from wsgiref.simple_server import make_server

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import unmask

LARGEST_REQUEST = 2**16  # bytes
APPLICANT = {"income": 24_000, "debt": 19_000, "years_employed": 1, "home": "rent"}


def train():
    """A model of default on made-up loans, and its training rows."""
    rng = np.random.default_rng(0)
    loans = pd.DataFrame(
        {
            "income": rng.lognormal(10.6, 0.4, 3000).round(-2),
            "debt": rng.lognormal(9, 0.7, 3000).round(-2),
            "years_employed": rng.integers(0, 30, 3000),
            "home": rng.choice(["own", "rent", "family"], 3000),
        }
    )
    risk = expit(5 * loans.debt / loans.income - loans.years_employed / 10 + (loans.home == "rent") - 2)
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), ["home"]), remainder="passthrough")
    model = make_pipeline(encoder, HistGradientBoostingClassifier(max_iter=40, max_depth=3, random_state=0))
    return model.fit(loans, rng.random(3000) < risk), loans


model, loans = train()
explainer = unmask.Explainer(model, loans.sample(100, random_state=0))  # once, at start-up
BASE, PARTS = explainer.base, explainer.parts


def answer(body):
    """The status and the JSON for one request."""
    try:
        applicant = json.loads(body)
    except ValueError:
        applicant = None
    if not isinstance(applicant, dict) or any(isinstance(cell, list | dict) for cell in applicant.values()):
        return "400 Bad Request", {"error": f"Post one applicant as a JSON object, such as {json.dumps(APPLICANT)}."}
    try:
        values = explainer.values(applicant)[0]
    except unmask.InputError as error:  # a missing column, an unseen category, or text in place of a number
        return "422 Unprocessable Content", {"error": str(error)}
    effects = dict(zip(PARTS, values.tolist(), strict=True))
    return "200 OK", {"risk": expit(BASE + values.sum()), "base": BASE, "log_odds": effects}


def application(request, start_response):
    length = request.get("CONTENT_LENGTH", "")
    readable = length.isdecimal() and int(length) <= LARGEST_REQUEST
    status, result = answer(request["wsgi.input"].read(int(length)) if readable else b"")
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(result).encode()]


if __name__ == "__main__":
    with make_server("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000, application) as server:
        print(f"curl http://127.0.0.1:{server.server_port} -d '{json.dumps(APPLICANT)}'", flush=True)
        server.serve_forever()
