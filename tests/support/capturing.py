"""Capturing scripts in a fork."""

from shapefuzz.capture.origins import origins_of
from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits


def captured(path):
    return list(origins_of([path], Executor(limits=Limits())))
