"""Capturing scripts in a fork."""

from shapefuzz.capture.origins import origins_of
from shapefuzz.plugins import load_plugins
from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits


def captured(path, *plugins):
    load_plugins(plugins)
    return list(origins_of([path], Executor(plugins=plugins, limits=Limits())))
