"""Plugin files for tests. Each adds one op, so a campaign of a few cases meets it."""

_OP = """
import ctypes, os, pathlib, signal, subprocess, time
import torch
import shapefuzz

calls = []

def mended():
    return "MENDED" in os.environ or pathlib.Path(__file__).with_name("mended").exists()

def note(pid):
    pathlib.Path(__file__).with_name('pid-%d' % pid).touch()

def {name}(x):
    fake = isinstance(x, torch._subclasses.FakeTensor)
    {body}
    return x.clone()

shapefuzz.register_op("{name}({{x}})", names={{"{name}": {name}}})
"""
BODIES = {
    "widens": "x = x.double() if fake and not mended() else x",
    "flattens": "x = x[None] if fake else x",
    "segfaults": "fake and ctypes.string_at(0)",
    "eager_aborts": "fake or os.abort()",
    "hangs": "fake and time.sleep(600)",
    "spawns": "fake and (note(subprocess.Popen(['sleep', '600']).pid), time.sleep(600))",
    "hoards": "fake and bytearray(10**11)",
    "remembers": "fake and calls.append(x.dim()); x = x[None] if fake and calls[0] != x.dim() else x",
}


def plugin(folder, name):
    """The arguments of a small campaign on the op."""
    (folder / f"{name}_plugin.py").write_text(_OP.format(name=name, body=BODIES[name]))
    return ["--plugin", f"{name}_plugin.py", "--ops", name, "--paths", "fake", "--subclasses", "none", "--workers", "2"]
