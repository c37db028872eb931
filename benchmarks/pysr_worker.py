"""PySR in an environment of its own: it reads a table from each line of JSON, and answers with one.

PySR's first fit in a process compiles for minutes, so one process takes all problems.
"""

import json
import os
import sys
import tempfile

import numpy as np
from pysr import PySRRegressor


def front(X, y, seconds, seed, folder):
    """Return the loss and the formula of each entry on PySR's front."""
    model = PySRRegressor(
        binary_operators=["+", "-", "*", "/", "^"],
        unary_operators=["exp", "log", "sin", "cos", "sqrt", "square"],
        niterations=10**6,
        timeout_in_seconds=seconds,
        maxsize=30,
        precision=64,
        procs=0,
        multithreading=False,
        deterministic=True,
        random_state=seed,
        update=False,
        progress=False,
        verbosity=0,
        equation_file=os.path.join(folder, "front.csv"),
    ).fit(np.array(X), np.array(y))
    return [(row.loss, str(row.sympy_format)) for row in model.equations_.itertuples()]


def main():
    # Julia prints to standard output, and watches standard input for a key that stops it.
    questions, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    with tempfile.TemporaryDirectory() as folder:
        x = np.linspace(1, 2, 30)
        front(x[:, None], np.sin(x), 5, 0, folder)
        print("ready", file=answers, flush=True)
        for line in questions:
            print(json.dumps(front(**json.loads(line), folder=folder)), file=answers, flush=True)


if __name__ == "__main__":
    main()
