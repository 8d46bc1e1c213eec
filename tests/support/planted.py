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
