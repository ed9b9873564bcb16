"""Run every benchmark, one after another, and keep what each prints.

Usage: run_all.py [FOLDER for the results, default build/benchmarks] [NAME ... to run only these]
"""

import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

HERE = Path(__file__).parent
SHARED = {"run_all", "common", "games", "graph_models"}
#: These compare tools on one thread each.
ONE_THREAD = {
    "first_call",
    "one_row",
    "structured_inputs",
    "review_speed",
    "correlated_columns",
    "principal_reasons",
    "explainer_latency",
    "text_default",
    "importance_and_drift",
    "tree_speed",
    "effects_speed",
    "tree_reading",
    "counterfactual_quality",
    "influence",
    "weak_slices",
    "graph_explainers",
    "llm_sources",
}


def run(script, folder):
    threads = {"OMP_NUM_THREADS": "1"} if script.stem in ONE_THREAD else {}
    start = perf_counter()
    with (folder / f"{script.stem}.txt").open("w") as output:
        status = subprocess.run([sys.executable, script], stdout=output, env=os.environ | threads).returncode
    print(f"{script.stem}: {'failed' if status else 'done'} in {perf_counter() - start:.0f} s", flush=True)
    return status


if __name__ == "__main__":
    folder, names = Path(sys.argv[1] if sys.argv[1:] else "build/benchmarks"), sys.argv[2:]
    scripts = {script.stem: script for script in sorted(HERE.glob("*.py")) if script.stem not in SHARED}
    if unknown := set(names) - set(scripts):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from {', '.join(scripts)}.")
    folder.mkdir(parents=True, exist_ok=True)
    statuses = [run(scripts[name], folder) for name in names or scripts]
    sys.exit(any(statuses))
