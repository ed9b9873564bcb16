"""Run the benchmarks at their default sizes. Keep what each prints, its errors, and the versions and the processor."""

import argparse
import os
import platform
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from time import perf_counter

import psutil
from common import data, has_bfloat16
from huggingface_hub.constants import HF_HUB_CACHE
from packaging.requirements import Requirement

HERE = Path(__file__).parent
#: Each script's usual seconds on two idle cores. These give a headline time or need both cores, so they run alone.
ALONE = {
    "tree_speed": 110,
    "explainer_latency": 35,
    "one_row": 25,
    "text_default": 170,
    "llm_sources": 100,
    "counterfactual_quality": 100,
    "influence": 60,
    "start_up": 15,
    "first_call": 35,
    "batch_scaling": 50,
    "audit_speed": 30,
    "ngrams_speed": 50,
    "workbench": 110,
}
#: These take one core each, and run two at a time, the longest first.
PAIRED = {
    "image_default": 480,
    "verdict_quality": 400,
    "public_calls": 240,
    "other_models": 230,
    "shapley_and_check": 180,
    "llm_consistency": 180,
    "graph_explainers": 160,
    "weak_slices": 140,
    "principal_reasons": 140,
    "importance_and_drift": 135,
    "llm_support": 130,
    "llm_answers": 200,
    "llm_top_source": 120,
    "effects_speed": 105,
    "vision_and_keras": 130,
    "lrp_cost": 75,
    "llm_injection": 170,
    "long_inputs": 55,
    "review_speed": 55,
    "graph_scale": 50,
    "structured_inputs": 40,
    "audit_shortcuts": 40,
    "fooling_rates": 40,
    "llm_oracles": 25,
    "score_ranking": 25,
    "tree_agreement": 25,
    "tree_reading": 15,
    "correlated_columns": 15,
    "counterfactual_optimum": 15,
    "deletion_speed": 15,
    "scaling_fit": 5,
}
SECONDS = ALONE | PAIRED
#: The others compare tools on one thread each.
EVERY_CORE = {"audit_speed", "batch_scaling", "ngrams_speed", "workbench"}
SHARED = {"run_all", "common", "games", "graph_models", "public_jobs"}
DATA_SETS = """adult bank_marketing california_housing chinchilla german_credit imagenet_photos known_facts mnist
    movie_reviews mutagenicity squad sst2"""
POLL_SECONDS = 5


def check_set_up():
    """Stop now for what would otherwise fail, or be left out, late in the run."""
    if differing := {path.stem for path in HERE.glob("*.py")} ^ {*SECONDS, *SHARED}:
        sys.exit(f"The tables in run_all.py and the scripts beside it differ in {', '.join(sorted(differing))}.")
    needed = map(Requirement, re.findall(r"^[^#\s]+", (HERE / "requirements.txt").read_text(), re.MULTILINE))
    if missing := [str(n) for n in needed if not any(p.version in n.specifier for p in distributions(name=n.name))]:
        sys.exit(f"Not installed: {', '.join(missing)}. Install benchmarks/requirements.txt.")
    for name in DATA_SETS.split():
        data(f"{name}/")


def machine():
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else f"model name: {platform.processor()}"
    names = sorted(set(re.findall(r"model name\s*: (.*)", info)))
    lines = [f"Python {platform.python_version()} on {platform.platform()}"]
    lines += [f"{os.cpu_count()} cores: {', '.join(names)}", f"bfloat16 units: {has_bfloat16()}", ""]
    return "\n".join(lines + sorted({f"{package.name}=={package.version}" for package in distributions()})) + "\n"


def report(line, folder):
    print(line, flush=True)
    with (folder / "seconds.txt").open("a") as file:
        print(line, file=file)


def downloaded():
    """The bytes in the cache of hub models."""
    size = 0
    for path in Path(HF_HUB_CACHE).rglob("*"):
        with suppress(FileNotFoundError):
            size += path.lstat().st_size
    return size


def wait(process, seconds):
    """Its exit status, or None once its time is up. The clock stands still while a model is being downloaded."""
    while seconds > 0:
        before = downloaded()
        with suppress(subprocess.TimeoutExpired):
            return process.wait(POLL_SECONDS)
        seconds -= POLL_SECONDS * (downloaded() == before)
    return None


def run(name, folder, patience):
    """Whether the script succeeded. One that is late is stopped, with every process that it started."""
    settings = os.environ | {"PYTHONUNBUFFERED": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    if name not in EVERY_CORE:
        settings |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    start, command = perf_counter(), [sys.executable, HERE / f"{name}.py"]
    with (folder / f"{name}.txt").open("w") as output, (folder / f"{name}.err").open("w") as errors:
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=settings)
        status = wait(process, patience * SECONDS[name] + 60)
        if status is None:
            for late in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    late.kill()
            process.wait()
    outcome = {0: "done", None: "STOPPED"}.get(status, "FAILED")
    report(f"{name}: {outcome} after {perf_counter() - start:.0f} s (usually {SECONDS[name]})", folder)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="build/benchmarks", help="for the results")
    parser.add_argument("names", nargs="*", help="run only these scripts")
    parser.add_argument(
        "--patience", type=float, default=3, help="times its usual seconds, plus 60, that a script gets"
    )
    given = parser.parse_args()
    if unknown := set(given.names) - set(SECONDS):
        sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(sorted(SECONDS))}.")
    check_set_up()
    given.folder.mkdir(parents=True, exist_ok=True)
    (given.folder / "machine.txt").write_text(machine())
    start, failed = perf_counter(), []
    for scripts, together in (ALONE, 1), (PAIRED, 2):
        names = [name for name in scripts if name in (given.names or scripts)]
        with ThreadPoolExecutor(together) as pool:
            successes = pool.map(lambda name: run(name, given.folder, given.patience), names)
            failed += [name for name, success in zip(names, successes, strict=True) if not success]
    report(f"In all: {perf_counter() - start:.0f} s. Failed or stopped: {', '.join(failed) or 'none'}", given.folder)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
