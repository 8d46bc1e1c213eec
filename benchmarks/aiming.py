"""Each planted fault, with a campaign aimed at the function that it patches and with one that is not aimed."""

from statistics import median

from hunting import first_finding, in_forks

from shapefuzz.selftest.hunt import FAULTS, fault_file

SECONDS, WANTED_RATIO = 120, 5
_FAKE, _SHAPES = "_subclasses/fake_tensor.py", "fx/experimental/symbolic_shapes.py"
_DISPATCHED = "slice_loses_offset sum_keeps_dtype fake_flip_segfaults permute_copies cat_rejects_dim cat_pins_size"
# Where a fault patches C++ or a table, this has the nearest Python function that uses it.
PATCHED = {
    **dict.fromkeys(_DISPATCHED.split(), f"{_FAKE}:FakeTensorMode.dispatch"),
    "abs_range_too_narrow": "utils/_sympy/value_ranges.py:SymPyValueRangeAnalysis.abs",
    "cache_key_ignores_default_dtype": f"{_FAKE}:_cache_key",
    "cache_key_ignores_dtype": f"{_FAKE}:_flatten_into",
    "cache_key_ignores_offset": f"{_FAKE}:_flatten_into",
    "cache_outlives_shape_env": f"{_SHAPES}:ShapeEnv.__init__",
    "constant_guard_dropped": "_dynamo/guards.py:EQUALS_MATCH",
    "core_decompositions_flip": "export/decomp_utils.py:materialize",
    "decomposition_drops_bound": "_inductor/decomposition.py:clamp",
    "disk_cache_ignores_guards": f"{_SHAPES}:evaluate_guards_expression",
    "disk_cache_ignores_numbers": "_functorch/_aot_autograd/autograd_cache.py:autograd_cache_key",
    "duplicate_guard_dropped": "_dynamo/guards.py:make_dupe_guard",
    "floordiv_truncates": "__init__.py:SymInt.__floordiv__",
    "global_state_guard_dropped": "_dynamo/guards.py:GLOBAL_STATE",
    "graph_subtracts": "fx/graph.py:create_node",
    "guards_dropped": f"{_SHAPES}:produce_guards_verbose",
    "hit_makes_new_symnode": "_subclasses/_fake_tensor_utils.py:_SymIntOutputStub.extract",
    "lowering_drops_sign": "_inductor/lowering.py:make_pointwise",
    "partial_not_reduced": "distributed/tensor/placement_types.py:Partial._reduce_value",
    "policy_ignored": "_subclasses/meta_utils.py:empty_create_subclass",
    "saved_version_unchecked": "autograd/function.py:save_for_backward",
    "saving_negates_numbers": "_export/serde/serialize.py:serialize_inputs",
    "source_names_wrong_dim": f"{_SHAPES}:create_symbol",
    "stride_guards_dropped": f"{_SHAPES}:produce_guards",
    "tangent_layout_ignored": "_functorch/_aot_autograd/runtime_wrappers.py:coerce_to_expected_memory_format",
    "unbacked_range_too_narrow": f"{_SHAPES}:_constrain_range_for_size",
    "undo_164717": "fx/experimental/proxy_tensor.py:_build_proxy_for_sym_expr",
    "undo_164718": "fx/experimental/proxy_tensor.py:get_proxy_mode",
    "undo_single_override": "_dynamo/variables/torch_function.py:dispatch_torch_function",
    "vector_product_hides_nan": "_inductor/codegen/cpp.py:CppVecOverrides.mul",
    "wrong_fake_mode": "_guards.py:detect_fake_mode",
}


def _race(name):
    """The unaimed campaign is stopped once it has taken five times as long, or two minutes."""
    is_expected = FAULTS[name].may_be_seen_as
    aimed, _ = first_finding(fault_file(name), PATCHED[name], SECONDS, is_expected)
    if aimed is None:
        return None, None, 0
    limit = min(WANTED_RATIO * aimed, SECONDS)
    return aimed, first_finding(fault_file(name), None, limit, is_expected)[0], limit


def aiming():
    """Run a campaign of ten minutes or more first, so that there is an index."""
    ratios = []
    for name, (aimed, unaimed, limit) in in_forks(_race, FAULTS):
        ratios.append((unaimed or limit) / aimed if aimed else 0)
        other = f"{unaimed:.1f} s" if unaimed else f"more than {limit:.0f} s"
        print(f"{name}: aimed {aimed:.1f} s, unaimed {other}" if aimed else f"{name}: missed", flush=True)
    print(f"found within {SECONDS} s when aimed: {sum(map(bool, ratios))} of {len(ratios)}")
    sooner = sum(round(ratio, 3) >= WANTED_RATIO for ratio in ratios)
    print(f"at least {WANTED_RATIO} times sooner: {sooner}; the median ratio is at least {median(ratios):.1f}")
