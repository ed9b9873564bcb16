"""The time that `import unmask` and `unmask --help` take in a new process, and whether they import torch."""

import subprocess
import sys

from common import header, show, timed

COMMANDS = {"import unmask": ["-c", "import unmask"], "unmask --help": ["-m", "unmask", "--help"]}
COMMANDS["import shap"] = ["-c", "import shap"]


def run(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True)


if __name__ == "__main__":
    header("Start-up", "shap")
    rows = {}
    for name, arguments in COMMANDS.items():
        imports = {line.rpartition("|")[2].strip() for line in run("-X", "importtime", *arguments).stderr.splitlines()}
        rows[name] = {"seconds": timed(lambda a=arguments: run(*a), 5)[1], "imports torch": "torch" in imports}
    show(rows)
