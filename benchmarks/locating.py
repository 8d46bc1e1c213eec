"""How often `at fault` is right when each planted fault is part of torch's own source, and no plugin.

The figure is in-sample: the locator was written with these faults in view.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch
from planted import PATCHED, is_patched

from shapefuzz.selftest.hunt import FAULTS, fault_file

# The file of torch that holds what each fault changes. The others change fake_tensor.py.
_HOMES = {
    "__init__.py": "computed_size_frozen",
    "_dynamo/guards.py": "constant_guard_dropped global_state_guard_dropped",
    "_dynamo/output_graph.py": "undo_single_override",
    "_dynamo/side_effects.py": "side_effects_lost",
    "_dynamo/variables/__init__.py": "reversed_goes_forward",
    "_dynamo/variables/builder.py": "duplicate_guard_dropped",
    "_export/serde/serialize.py": "saving_negates_numbers",
    "_functorch/_aot_autograd/autograd_cache.py": "disk_cache_ignores_numbers",
    "_functorch/_aot_autograd/runtime_wrappers.py": "tangent_layout_ignored",
    "_guards.py": "wrong_fake_mode",
    "_inductor/codegen/cpp.py": "vector_product_hides_nan",
    "_inductor/decomposition.py": "decomposition_drops_bound",
    "_inductor/lowering.py": "lowering_drops_sign",
    "_subclasses/_fake_tensor_utils.py": "hit_makes_new_symnode",
    "_tensor.py": "policy_ignored",
    "autograd/function.py": "saved_version_unchecked",
    "distributed/tensor/_redistribute.py": "redistribution_doubles_gradient",
    "distributed/tensor/placement_types.py": "partial_not_reduced",
    "export/decomp_utils.py": "core_decompositions_flip",
    "fx/experimental/proxy_tensor.py": "undo_164717 undo_164718",
    "fx/experimental/sym_node.py": "floordiv_truncates",
    "fx/experimental/symbolic_shapes.py": "cache_outlives_shape_env disk_cache_ignores_guards guards_dropped "
    "source_names_wrong_dim stride_guards_dropped unbacked_range_too_narrow",
    "fx/graph.py": "graph_subtracts write_through_slice_lost",
    "utils/_sympy/value_ranges.py": "abs_range_too_narrow",
}
# While torch is being imported, these names are not there yet.
_IN_ITS_OWN_FILE = {
    "torch.fx.Graph": "Graph",
    "torch.Tensor._make": "Tensor._make",
    "torch._guards.detect": "detect",
    "from torch.distributed.tensor import Partial": "",
    "from torch._subclasses.fake_tensor import FakeTensorMode\n\n_detect": "_detect",
    "and FakeTensorMode()": "and torch._subclasses.FakeTensorMode()",
    "aten = torch.ops.aten\n": "from torch._ops import ops\naten = ops.aten\n",
}
_LOCATE = """
import sys
from making import diagnosed
from planted import CASES
report = diagnosed(CASES[sys.argv[1]], sys.argv[2], [], reduce=False)[0]
print(report.at_fault, report.root_cause, sep="|")
"""


def home_of(name):
    return next((file for file, names in _HOMES.items() if name in names.split()), "_subclasses/fake_tensor.py")


def _located_in(folder, name):
    """`at fault` and the cause, in a fresh process whose torch has the fault."""
    code = Path(fault_file(name)).read_text()
    for outside, inside in _IN_ITS_OWN_FILE.items():
        code = code.replace(outside, inside)
    file = folder / "torch" / home_of(name)
    original = file.readlink()
    file.unlink()
    file.write_text(f"{original.read_text()}\n{code}")
    environment = {**os.environ, "PYTHONPATH": f"{folder}{os.pathsep}{Path(__file__).parents[1] / 'tests/support'}"}
    command = [sys.executable, "-c", _LOCATE, name, FAULTS[name].oracle]
    ran = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    file.unlink()
    file.symlink_to(original)
    return ran.stdout.splitlines()[-1].split("|")


def locating(names=tuple(PATCHED)):
    verdicts, causes = Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(torch.__file__).parent, Path(folder, "torch"), copy_function=os.symlink)
        for name in (name for name in names if not FAULTS[name].missing()):
            at_fault, cause = _located_in(Path(folder), name)
            verdict = "right" if is_patched(name, at_fault) else "wrong" if at_fault else "absent"
            verdicts[verdict] += 1
            causes[cause] += 1
            print(f"{name}: {verdict} {at_fault}", flush=True)
    print(f"at fault, for {verdicts.total()} faults in torch's source: {dict(verdicts)}")
    print(f"causes that two faults share: {sum(count > 1 for count in causes.values())}")
