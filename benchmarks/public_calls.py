"""Every public call and command, with default arguments, at a usual size and at ten times that.

Usage: public_calls.py [JOB ... to run only these]

The inputs are generated and the models are small, so that unmask's own work shows. Times are processor seconds on one
thread. Each measurement is a forked process, after a warm-up that imports and compiles. A command also reads its files
and writes its page; what a new process adds to that is in the last table. Memory is the rise of the peak resident size.
The model's share is sampled; it is 0 where unmask reads the model's structure in place of calling it. Needs Linux.
"""

import ctypes
import gc
import inspect
import os
import pkgutil
import re
import resource
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from io import StringIO
from multiprocessing import get_context
from pathlib import Path
from time import process_time

import pandas as pd
import torch
import typer
from common import header, show
from public_jobs import FOLDER, JOBS, MODELS, command_line
from threadpoolctl import threadpool_limits

import unmask
from unmask.cli.main import app, main
from unmask.core.result import Result

FACTOR = 10
NEW_PROCESS = ("glassbox.Eliza", "glassbox.NGrams.count", "performance", "explain, row", "visualize", "llm.tokens")


def in_model(frame):
    while frame:
        name = frame.f_code.co_name
        if name in ("_call_impl", "_engine_run_backward"):
            return True
        if name.startswith(("predict", "decision")) and any(frame.f_locals.get("self") is model for model in MODELS):
            return True
        frame = frame.f_back
    return False


@contextmanager
def sampling():
    """A signal is handled only once a C function returns, so each sample counts for the time since the last one."""
    clock = {"last": process_time(), "model": 0.0}

    def sample(_, frame):
        before, clock["last"] = clock["last"], process_time()
        clock["model"] += (clock["last"] - before) * in_model(frame)

    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
    yield clock
    signal.setitimer(signal.ITIMER_PROF, 0)


def megabytes(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def processor_seconds():
    """Of this process and its finished children."""
    return process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure_call(name, size):
    call = JOBS[name].prepare(size)[0]
    gc.freeze()  # or one sweep over the objects of torch, imported for other jobs, counts as growth
    ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    held, start = megabytes("VmRSS"), processor_seconds()
    with sampling() as clock, redirect_stdout(StringIO()):
        result = call()
    seconds, memory = processor_seconds() - start, megabytes("VmHWM") - held
    return seconds, memory, clock["model"] / seconds, page_seconds(result)


def page_seconds(result):
    if not isinstance(result, Result):
        return None
    start = process_time()
    result.to_html()
    return process_time() - start


def measure_command(name, size):
    arguments = command_line(JOBS[name].prepare(size)[1:])
    del sys.modules["__main__"].__file__  # or a spawned worker would import this script, and torch with it
    gc.freeze()
    start = processor_seconds()
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as errors:
        if main(arguments):
            raise RuntimeError(errors.getvalue())
    return processor_seconds() - start


def forked(function, *arguments):
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def measure(name):
    job, start = JOBS[name], processor_seconds()
    call, *command = job.prepare(job.size - 1 or 1)
    sizes = (job.size, FACTOR * job.size) if job.unit else (job.size,)
    row = {"size": f"{job.size:,} {job.unit}" if job.unit else None}
    if call:
        with redirect_stdout(StringIO()):
            page_seconds(call())
        seconds, memory, shares, pages = zip(*(forked(measure_call, name, size) for size in sizes), strict=True)
        row |= dict(zip(("s", "s, 10x"), seconds, strict=False))
        row |= {"growth": seconds[-1] / seconds[0] if job.unit else None, "MiB": f"{memory[-1]:.0f}"}
        row |= {"model": f"{shares[-1]:.0%}", "page s": pages[-1]}
    if command:
        row |= zip(("command s", "command s, 10x"), (forked(measure_command, name, n) for n in sizes), strict=False)
    print(f"{name} took {processor_seconds() - start:.1f} s", file=sys.stderr, flush=True)
    return row


def measure_or_fail(name):
    try:
        return measure(name)
    except Exception as error:  # one failure must not lose the table
        return {"error": f"{type(error).__name__}: {error}"}


def in_new_process(name):
    """The faster of two runs. The first may have to write bytecode, which an installed package has."""
    arguments, times = command_line(JOBS[name].prepare(JOBS[name].size)[1:]), []
    for _ in range(2):
        start = processor_seconds()
        subprocess.run([sys.executable, "-m", "unmask", *arguments], check=True, capture_output=True)
        times.append(processor_seconds() - start)
    return min(times)


def commands(group, path=()):
    for name, command in group.commands.items():
        yield from commands(command, (*path, name)) if hasattr(command, "commands") else [" ".join((*path, name))]


def missing():
    """The public functions, classes and commands that no job names. Results and errors are not called."""
    modules = {"": unmask, "llm.": unmask.llm, "glassbox.": unmask.glassbox}
    public = {prefix + name: getattr(module, name) for prefix, module in modules.items() for name in module.__all__}
    calls = {name for name, x in public.items() if not (inspect.isclass(x) and issubclass(x, Result | Exception))}
    named = {word for name in JOBS for word in re.split(", |=", name)}
    run = {job.command for job in JOBS.values()}
    return sorted(calls - named) + sorted(set(commands(typer.main.get_command(app))) - run)


if __name__ == "__main__":
    if names := missing():
        sys.exit(f"Add a job to public_jobs.py for: {', '.join(names)}")
    chosen = sys.argv[1:] or list(JOBS)
    header(f"Each call and command at its usual size and at {FACTOR} times that", "numpy", "scikit-learn", "torch")
    print("MiB, the model's share and the page's time are at the larger size.\n")
    warnings.simplefilter("ignore")
    try:
        import_module("torch_geometric")
    except (ImportError, AttributeError) as error:  # 2.8 needs torch.jit.script, which torch 2.16 lacks
        print(f"Graphs are left out, because torch_geometric cannot be imported: {error}\n")
        chosen = [name for name in chosen if JOBS[name].unit != "nodes"]
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    torch.set_num_threads(1)
    for module in pkgutil.walk_packages(unmask.__path__, "unmask."):
        if module.name.startswith(("unmask.cli.", "unmask.readers.", "unmask.report.", "unmask.models.huggingface.")):
            import_module(module.name)
    fresh = [name for name in NEW_PROCESS if name in chosen]
    with FOLDER, threadpool_limits(1), ProcessPoolExecutor(2, get_context("fork")) as pool:
        rows, starts = pool.map(measure_or_fail, chosen), pool.map(in_new_process, fresh)
        table, starts = pd.DataFrame(rows, chosen), list(starts)
    errors = table.pop("error").dropna().to_dict() if "error" in table else {}
    show(table.map(lambda cell: "" if pd.isna(cell) else f"{float(f'{cell:.2g}'):g}" if type(cell) is float else cell))
    if fresh:
        show(pd.DataFrame({"in a new process, s": starts}, [f"unmask {JOBS[name].command}" for name in fresh]), 2)
    if errors:
        sys.exit("\n".join(f"{name} failed. {error}" for name, error in errors.items()))
