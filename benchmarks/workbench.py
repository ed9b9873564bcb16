"""The workbench in Chromium: an edit against explainerdashboard's what-if, browsing, many people, and DistilBERT.

Usage: workbench.py [edit] [rows] [people] [text]. By default all. UNMASK_BROWSER may name the browser,
and EDITS how many edits the people make.
"""

import json
import logging
import os
import re
import shutil
import sys
import threading
import urllib.request
import warnings
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import lightgbm
import numpy as np
import pandas as pd
import psutil
from common import adult, coded, header, show, timed
from playwright.sync_api import sync_playwright

import unmask
from unmask.report.html import fragment

EDITS, MANY_EDITS = 40, int(os.environ.get("EDITS", "1000"))
#: Types a value, and gives the ms until `shown` changes and `ready` holds, and the longest gap between frames.
TYPE = """async ([field, value, shown, ready]) => {
  const [input, look] = [document.querySelector(field), () => document.querySelector(shown)?.innerHTML];
  const [before, start] = [look(), performance.now()];
  Object.getOwnPropertyDescriptor(Object.getPrototypeOf(input), "value").set.call(input, value);
  for (const kind of ["input", "change", "blur", "focusout"]) input.dispatchEvent(new Event(kind, { bubbles: true }));
  let [last, gap] = [start, 0];
  while (look() === before || !document.querySelector(ready)) {
    await new Promise(requestAnimationFrame);
    [gap, last] = [Math.max(gap, performance.now() - last), performance.now()];
    if (last - start > 30000) throw new Error("Nothing changed.");
  }
  return [last - start, gap];
}"""
REASONS = "#current .unmask", "#current:not(.stale) .bars"


def census():
    table, rich = adult()
    table = pd.DataFrame(coded(table), columns=table.columns)
    return table, np.asarray(rich, int), lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(table, rich)


def percentiles(page, field, shown, ready, settled):
    times = []
    for step in range(EDITS + 3):
        times.append(page.evaluate(TYPE, [field, str(20 + step * 37 % 50), shown, ready])[0])
        page.wait_for_selector(settled)
        page.wait_for_timeout(100)
    return dict(zip(("p50", "p95"), np.percentile(times[3:], [50, 95]), strict=True))


def edit(page):
    from explainerdashboard import ClassifierExplainer, ExplainerDashboard
    from explainerdashboard.custom import WhatIfComposite
    from werkzeug.serving import make_server

    table, rich, model = census()
    with unmask.serve(model, table, rich) as workbench:
        page.goto(workbench.url + "#/case/5")
        page.wait_for_selector(done := "#current[aria-busy=false]")
        times = {
            "unmask, reasons": percentiles(page, "#cell-0", *REASONS, done),
            "unmask, with the verdict": percentiles(page, "#cell-0", REASONS[0], f"{done}:not(.stale)", done),
        }
    explainer = ClassifierExplainer(model, table[:1000], rich[:1000])
    hidden = {
        "hide_whatifpdp": True,
        "hide_whatifcontributiontable": True,
    }
    board = ExplainerDashboard(explainer, WhatIfComposite, hide_poweredby=True, **hidden)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, board.flask_server(), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    page.goto(f"http://127.0.0.1:{server.port}")
    page.get_by_role("button", name="Random").first.click()
    page.wait_for_selector(bars := "[id^=contributions-graph] .barlayer")
    page.wait_for_timeout(3000)
    times["explainerdashboard"] = percentiles(
        page, "input[id*=feature-input-age]", "[id^=contributions-graph] .cartesianlayer", bars, bars
    )
    server.shutdown()
    print("## From an edit to the screen (ms)\n")
    show(pd.DataFrame(times).T)


def ask(workbench, action, **message):
    url = workbench.url.replace("/?", f"/api/{action}?")
    with urllib.request.urlopen(url, json.dumps(message).encode()) as response:
        return json.loads(response.read().splitlines()[-1])


def rows(page):
    table, rich = adult()
    table, figures = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category")), {}
    model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(table, rich)
    for size in (100_000, 1_000_000):
        chosen = np.arange(size) % len(table)
        many, labels, start = table.iloc[chosen].reset_index(drop=True), np.asarray(rich)[chosen], perf_counter()
        with unmask.serve(model, many, labels) as workbench:
            page.goto(workbench.url)
            page.wait_for_selector(".cases tbody tr")
            found = figures[f"{size:,} rows"] = {"first screen": perf_counter() - start}
            queries = {
                "the last page": {"offset": size - 50},
                "a sort": {"sort": "2"},
                "its next page": {"sort": "2", "offset": 50},
            }
            queries |= {"a search": {"search": "sales"}, "sorting by the answer": {"sort": "score"}}
            found |= {name: timed(lambda q=q: ask(workbench, "browse", **q)["rows"])[1] for name, q in queries.items()}
    print("## Browsing (s)\n")
    show(figures)


def people(_):
    table, rich, model = census()
    handle, background = unmask.wrap(model), table.sample(100, random_state=0)

    def digest(html):
        return hash(re.sub(r"</th><td>[\d,]+</td>", "", html))  # a handle's first call makes more model calls

    def expected(case):
        return digest(
            fragment(unmask.explain(handle, table.iloc[[case]].assign(age=20 + case % 50), background).page())
        )

    with unmask.serve(model, table, rich) as workbench, ThreadPoolExecutor(10) as pool:
        replies, memory = [], []
        for cases in np.array_split(np.arange(MANY_EDITS), 10):
            replies += pool.map(
                lambda case: digest(
                    ask(workbench, "explain", case=case, edit={"cells": {"age": 20 + case % 50}})["html"]
                ),
                cases.tolist(),
            )
            memory.append(psutil.Process().memory_info().rss >> 20)
    equal = sum(reply == expected(case) for case, reply in enumerate(replies))
    print(
        f"## Ten people\n\n{equal:,} of {len(replies):,} replies equal the library's. MB after each tenth: {memory}\n"
    )


def text(page):
    from transformers import pipeline

    model = pipeline("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    texts = [
        f"The plot is {word}, but the acting carries the film to its end."
        for word in ("thin", "slow", "odd", "dull", "old", "flat", "weak", "silly")
    ]
    forward = np.median([timed(lambda t=t: model(t))[1] for t in texts])
    with unmask.serve(model, texts) as workbench:
        page.goto(workbench.url + "#/case/0")
        found = []
        for typed in texts[1:]:
            page.wait_for_selector("#current[aria-busy=false]", timeout=120_000)
            found.append(
                page.evaluate(TYPE, ["#editor textarea", typed, "#current .unmask", "#current:not(.stale) h1"])
            )
    answer, gap = np.median(found, axis=0)[0], np.max(found, axis=0)[1]
    print(f"## DistilBERT\n\nA call of the pipeline: {1e3 * forward:.0f} ms. Keystroke to answer: {answer:.0f} ms.")
    print(f"Longest gap between frames: {gap:.0f} ms.\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("The workbench", "starlette", "uvicorn", "playwright")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("UNMASK_BROWSER") or shutil.which("chromium")
        )
        for part in (edit, rows, people, text):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(browser.new_page(viewport={"width": 1400, "height": 1000}))
