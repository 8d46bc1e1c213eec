"""For each planted fault, a case that meets it."""

from making import case, tensor

X = [tensor("x0", 3, 5)]
TWICE = [tensor("x0", 3), tensor("x1", 3, same_as="x0")]
TWIN = {"format": 1, "inputs": [tensor("x0", 3, 5, dtype="float64")], "steps": ["v0 = x0.t()"]}
INDEXED = "with index_mode: v0 = torch.vmap(lambda r0: x0[r0])(torch.arange(x0.size(0)))"
PAUSED = ("with paused: v0 = x0.size(0) * x0.size(1)", "v1 = x0.new_zeros([v0])")

CASES = {
    "slice_loses_offset": case(X, "v0 = x0[1:]"),
    "sum_keeps_dtype": case([tensor("x0", 3, dtype="int32")], "v0 = x0.sum()"),
    "fake_flip_segfaults": case(X, "v0 = x0.flip([0])"),
    "cache_key_ignores_offset": case(
        X, "v0 = x0.t()", variant="cached.twin", twin={**TWIN, "inputs": [tensor("x0", 3, 5, offset=2)]}
    ),
    "stride_guards_dropped": case(X, "v0 = x0.t()"),
    "abs_range_too_narrow": case(X, "v0 = abs(x0.size(0) - 4)"),
    "permute_copies": case(X, "v0 = x0.t()"),
    "cat_rejects_dim": case(X, "v0 = torch.cat([x0, x0], 1)"),
    "cache_key_ignores_dtype": case(X, "v0 = x0.t()", variant="cached.twin", twin=TWIN),
    "hit_makes_new_symnode": case(X, "v0 = x0.clone()", variant="cached.warm"),
    "undo_164717": case(X, *PAUSED, variant="proxy.symbolic"),
    "undo_164718": case(X, INDEXED, variant="export.nonstrict"),
    "source_names_wrong_dim": case(X, "v0 = x0.clone()"),
    "wrong_fake_mode": case(X, "v0 = x0.clone()"),
    "guards_dropped": case(X, "v0 = x0.t() if x0.size(0) % 2 == 1 else x0[1:]"),
    "duplicate_guard_dropped": case(
        TWICE, "v0 = x0.sub(x1)", variant="compile.static", probes=[[tensor("x0", 3), tensor("x1", 3, values=[7])]]
    ),
    "floordiv_truncates": case(X, "v0 = x0.size(0) // -2"),
    "graph_subtracts": case(X, "v0 = x0.add(2)", variant="proxy.symbolic"),
    "unbacked_range_too_narrow": case(X, "v0 = x0.nonzero()"),
    "undo_single_override": case(
        [tensor("x0", 3, wrappers=[{"family": "function", "override": "scales"}])],
        "v0 = x0.neg()",
        variant="compile.static",
        backend="eager",
    ),
    "cat_pins_size": case(X, "v0 = x0.clone()"),
    "policy_ignored": case([tensor("x0", 3, wrappers=[{"family": "generated", "policy": "sizes"}])], "v0 = x0.neg()"),
}


GRADIENT = [tensor("x0", 3, 5, requires_grad=True)]
GRAD_MODES = [[*GRADIENT, {"name": "g1", "setting": name}] for name in ("no_grad", "default")]
STATE = [[*X, {"name": "s1", "holder": "attribute", "literal": literal}] for literal in "23"]
STATIC_STATE = [[tensor("x0", 3, dims=["static"]), call[1]] for call in STATE]
PARTIAL = [tensor("x0", 4, wrappers=[{"family": "dtensor", "placement": "Partial()"}])]
CASES |= {
    "cache_key_ignores_default_dtype": case(
        [tensor("x0", 3, dtype="int64", dims=["static"])],
        "v0 = x0.sin()",
        variant="cached.shared",
        earlier_traces=[["default_float64"]],
    ),
    "cache_outlives_shape_env": case([*X, tensor("x1", 3, 5)], "v0 = x0.add(x1)", variant="cached.shared"),
    "partial_not_reduced": case(PARTIAL, "v0 = x0.clone()", variant="ranks.local"),
    "constant_guard_dropped": case(STATE[0], "v0 = x0.mul(s1.value)", variant="compile.static", probes=STATE[1:]),
    "global_state_guard_dropped": case(GRAD_MODES[0], "v0 = x0.sin()", variant="compile.static", probes=GRAD_MODES[1:]),
    "disk_cache_ignores_guards": case(
        X, "v0 = x0[-4:].roll(4, 0)", variant="inductor.restarted", probes=[[tensor("x0", 7, 5)]]
    ),
    "disk_cache_ignores_numbers": case(
        STATIC_STATE[0], "v0 = x0.mul(s1.value)", variant="inductor.restarted", probes=STATIC_STATE[1:]
    ),
    "lowering_drops_sign": case(X, "v0 = x0.add(-1)", variant="inductor.static"),
    "vector_product_hides_nan": case([tensor("x0", 64)], "v0 = x0.mul(2)", variant="inductor.static"),
    "decomposition_drops_bound": case(X, "v0 = x0.clamp(0, 2)", variant="inductor.decomposed"),
    "core_decompositions_flip": case(X, "v0 = x0.roll(1, 0)", variant="export.decomposed"),
    "saving_negates_numbers": case(X, "v0 = x0.add(2)", variant="export.saved"),
    "tangent_layout_ignored": case(GRADIENT, "v0 = x0.sin()", variant="compile.static"),
    "saved_version_unchecked": case(GRADIENT, "v0 = x0.sin()", variant="compile.overwritten"),
}

GIVEN_A_DICT = [*X, {"name": "s1", "holder": "argument", "literal": "{0: 1}"}]
SHARDED = [tensor("x0", 4, requires_grad=True, wrappers=[{"family": "dtensor", "placement": "Shard(0)"}])]
COMPILED_BLOCK = {"format": 3, "variant": "compile.static"}
CASES |= {
    "reversed_goes_forward": case(X, "v0 = [x0.neg(), *reversed(x0.shape)]", **COMPILED_BLOCK),
    "side_effects_lost": case(GIVEN_A_DICT, "s1[2] = 3\nv0 = x0.neg()", **COMPILED_BLOCK),
    "write_through_slice_lost": case(X, "v0 = x0.neg()", "v0[1:] += 1\nv1 = v0", **COMPILED_BLOCK),
    "computed_size_frozen": case(X, "v0 = torch.fft.fft(x0, x0.size(0) + 1)"),
    "redistribution_doubles_gradient": case(SHARDED, "v0 = placed(x0, [Replicate()])", variant="ranks.local"),
}


# The function that each fault takes the place of, by torch's name and by the fault's; then its direct callers.
_DISPATCH = "dispatch __torch_dispatch__"
PATCHED = {
    **dict.fromkeys(
        ("slice_loses_offset", "sum_keeps_dtype", "fake_flip_segfaults", "permute_copies", "cat_rejects_dim"), _DISPATCH
    ),
    "cat_pins_size": _DISPATCH,
    "cache_key_ignores_offset": "_flatten_into flatten_into _prep_args_for_hash",
    "cache_key_ignores_dtype": "_flatten_into flatten_into _prep_args_for_hash",
    "stride_guards_dropped": "produce_guards",
    "abs_range_too_narrow": "abs narrowed _run_sympy_handler",
    "hit_makes_new_symnode": "extract check_value",
    "undo_164717": "_build_proxy_for_sym_expr <lambda> get_proxy_slot",
    "undo_164718": "get_proxy_mode _cache_key",
    "source_names_wrong_dim": "create_symbol",
    "wrong_fake_mode": "detect_fake_mode",
    "guards_dropped": "produce_guards_verbose produce_guards",
    "duplicate_guard_dropped": "make_dupe_guard <lambda>",
    "floordiv_truncates": "__floordiv__ floordiv",
    "graph_subtracts": "create_node",
    "unbacked_range_too_narrow": "_constrain_range_for_size constrain nonzero",
    "policy_ignored": "_make_wrapper_subclass make",
    "cache_key_ignores_default_dtype": "_cache_key cache_key _cached_dispatch_impl",
    "cache_outlives_shape_env": "init __init__",
    "partial_not_reduced": "_reduce_value _reduce_shard_value reduce_value reduce_shard_value",
    "constant_guard_dropped": "EQUALS_MATCH equals_match",
    "global_state_guard_dropped": "add_global_state_guard <lambda>",
    "disk_cache_ignores_guards": "evaluate_guards_expression evaluate",
    "disk_cache_ignores_numbers": "autograd_cache_key cache_key",
    "lowering_drops_sign": "lower",
    "vector_product_hides_nan": "mul generate",
    "decomposition_drops_bound": "clamp",
    "core_decompositions_flip": "materialize decompose",
    "saving_negates_numbers": "serialize_inputs",
    "tangent_layout_ignored": "coerce_to_expected_memory_format coerce",
    "saved_version_unchecked": "save_for_backward save",
    "reversed_goes_forward": "call_function",
    "side_effects_lost": "_get_modified_vars get_modified_vars",
    "write_through_slice_lost": "create_node",
    "computed_size_frozen": "transformed",
    "redistribution_doubles_gradient": "backward",
    "undo_single_override": "torch_function_subclass_inlined <lambda>",
}


def is_patched(name, at_fault):
    return at_fault.rpartition(":")[2].rpartition(".")[2] in PATCHED.get(name, "").split()
