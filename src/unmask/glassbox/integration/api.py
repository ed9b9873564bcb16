"""Symbolic integration by SymPy's rules, step by step."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from typing import Any

from unmask.core.errors import InputError, UnmaskError, require
from unmask.glassbox.integration.parsing import parse
from unmask.glassbox.integration.result import Integral

_START_UP, _LONGEST = 60, 3600  # seconds


def integrate(expression: Any, variable: str | None = None, *, time_limit: float = 10) -> Integral:
    """An antiderivative of a formula such as "x e^x", with the rules that found it, verified by differentiating.

    The work runs in a process of its own, which ends after `time_limit` seconds whatever it is doing.
    """
    if isinstance(time_limit, bool) or not isinstance(time_limit, int | float) or not 0.001 <= time_limit <= _LONGEST:
        raise InputError(f"The time limit is a number of seconds from 0.001 to {_LONGEST:,}, not {time_limit!r}.")
    if not isinstance(expression, str | int | float) and not hasattr(expression, "free_symbols"):
        raise InputError(f'Pass the formula as a text such as "x e^x", not as a {type(expression).__name__}.')
    tree, variable = parse(str(expression), variable)
    if find_spec("sympy") is None:
        require("sympy", "symbolic")
    reason = f"The rules did not finish in {time_limit:g} s. Allow more time, or simplify the formula."
    fields = {"integrand": str(expression), "variable": variable, "status": "timed out", "reason": reason}
    for line in _run_worker(json.dumps([tree, variable, time_limit]), time_limit):
        fields |= json.loads(line)
    if "refusal" in fields:
        raise InputError(fields["refusal"])
    return Integral(**fields)  # type: ignore[arg-type]


def _run_worker(task: str, seconds: float) -> list[str]:
    """The lines that the worker finished. Each improves on those before it."""
    command = [sys.executable, "-P", "-m", f"{__package__}.solving"]
    # SymPy's choice among rules can follow the order of a set.
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "PYTHONHASHSEED": "0"}
    try:
        run = subprocess.run(
            command, input=task.encode(), capture_output=True, env=settings, timeout=seconds + _START_UP
        )
    except subprocess.TimeoutExpired:
        return []
    if run.returncode and b"Timeout (" not in run.stderr:
        last = run.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200] or f"status {run.returncode}"
        raise UnmaskError(f"SymPy stopped on this formula ({last}). Try writing it another way.")
    return run.stdout.decode().split("\n")[:-1]
