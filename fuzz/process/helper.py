"""A fresh Python process that runs functions for one which cannot safely fork, or must stay quiet."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any


def pinned_hash_seed() -> dict[str, str]:
    """torch walks sets of symbols, so some bugs show under some seeds only. We keep to the user's, or to 0."""
    given = os.environ.get("PYTHONHASHSEED", "")
    return {"PYTHONHASHSEED": given if given.isdigit() else "0"}


def hide_gpus() -> None:
    """Cases run on the CPU, but Dynamo starts CUDA wherever it sees a GPU, and no fork can use CUDA after that."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


class Helper:
    def __init__(self, hash_seed: dict[str, str] | None = None) -> None:
        self.hash_seed = hash_seed or pinned_hash_seed()
        self.process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., Any], *args: object) -> Any:
        """`function(*args)` in the helper; what it raises is raised here."""
        if self.process is None or self.process.poll() is not None:
            environment = {**os.environ, **self.hash_seed, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
            command = [sys.executable, "-m", "shapefuzz.process.helper"]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump((function, args), self.process.stdin)
            self.process.stdin.flush()
            result, error = pickle.load(self.process.stdout)
        except BaseException:
            self.close()  # Its answer is still to come, and the next call would take that for its own.
            raise
        if error:
            raise error
        return result

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    from shapefuzz.process.isolation import die_with_parent

    die_with_parent()
    while True:
        try:
            function, args = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        answer: tuple[Any, Exception | None]
        try:
            answer = function(*args), None
        except Exception as error:
            answer = None, error
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
