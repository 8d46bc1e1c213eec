"""The source of a wrapper subclass with given traits.

Every such class is truthful: `plain()` is a view of its first inner tensor with the outer sizes, strides
and offset, so views alias and mutation works whatever the inner shape is.
"""

from collections.abc import Mapping
from textwrap import indent

from shapefuzz.strategies.input_kinds import behaviour

TRAITS = {
    "inner_shape": ("equal", "padded", "packed", "transposed"),
    "extra_inners": ("none", "per_row", "scalar", "per_row_and_scalar"),
    "context": ("no", "yes"),
    "policy": ("none", "strides", "sizes"),
    "custom": ("none", "device", "layout"),
    "outer_sizes": ("result", "paused", "memo"),
}

# inner shape: (the inner tensor for a fresh contiguous `t`, that for any other `t`, the view that undoes both)
_INNER_SHAPES = {
    "equal": (None, "t", "data"),
    "padded": (
        "torch.cat([t, t.new_zeros(1, *t.shape[1:])])",
        "t",
        "data[: sizes[0]] if len(sizes) else data",
    ),
    "packed": ("t.view(-1)", "t", "data if data.dim() == len(sizes) else data.view(sizes)"),
    "transposed": (None, "t.mT if t.dim() > 1 else t", "data.mT if data.dim() > 1 else data"),
}
_EXTRA_INNERS = {"per_row": "t.new_ones(t.shape[:1])", "scalar": "t.new_zeros(())"}

_STRIDE_QUERIES = """\
"stride": lambda t: t.strides,
"is_contiguous": lambda t, format=torch.contiguous_format: t.plain().is_contiguous(memory_format=format),
"is_strides_like_format": lambda t, format: t.plain().is_contiguous(memory_format=format),
"is_non_overlapping_and_dense": lambda t: t.plain().is_contiguous(),"""
_SIZE_QUERIES = """\
"size": lambda t: t.sizes,
"dim": lambda t: len(t.sizes),
"numel": lambda t: math.prod(t.sizes),
"storage_offset": lambda t: t.inner.storage_offset(),"""
_QUERIES = {
    "strides": [_STRIDE_QUERIES],
    "sizes": [_STRIDE_QUERIES, _SIZE_QUERIES],
    "device": ['"device": lambda t: t.inner.device,'],
    "layout": ['"layout": lambda t: t.inner.layout,'],
}

_PAUSED_SIZES = """\

@classmethod
def sizes_of(cls, func, args, kwargs):
    with disable_proxy_modes_tracing(), detect_fake_mode() or FakeTensorMode():
        blank = lambda t: torch.empty_strided(t.shape, t.stride(), dtype=t.dtype)
        args, kwargs = tree_map_only(torch.Tensor, blank, (args, kwargs))
        return func(*args, **kwargs).shape"""
_MEMO_SIZES = """\

memo = {}

@classmethod
def remembered_sizes_of(cls, func, args, kwargs):
    key = tree_map_only(torch.Tensor, lambda t: (*t.shape, "by", *t.stride(), t.dtype), (args, kwargs))
    if any(isinstance(leaf, (torch.SymInt, torch.SymFloat)) for leaf in tree_leaves(key)):
        return cls.sizes_of(func, args, kwargs)
    if (func, repr(key)) not in cls.memo:
        cls.memo[func, repr(key)] = cls.sizes_of(func, args, kwargs)
    return cls.memo[func, repr(key)]"""

_NO_OVERRIDE = "    __torch_function__ = torch._C._disabled_torch_function_impl\n\n"
_CLASS = """\
class {name}(torch.Tensor):
{no_override}    @staticmethod
    def __new__(cls, inner, {extras}sizes, strides):
        self = torch.Tensor._make_wrapper_subclass(
            cls, sizes, strides, inner.storage_offset(), dtype=inner.dtype, device=inner.device{options}
        )
        self.inner, {attributes}self.sizes, self.strides = inner, {extras}tuple(sizes), tuple(strides)
        return self

    @classmethod
    def pack(cls, t, fresh=True, sizes=None):
        inner = {pack}
        return cls(inner, {new_extras}t.shape if sizes is None else sizes, t.stride())

    def plain(self):
        data, sizes = self.inner, self.sizes
        return {unpack}

    def __repr__(self):
        return f"{name}({{self.inner!r}})"

    def __tensor_flatten__(self):
        return {names}, {context}

    @staticmethod
    def __tensor_unflatten__(inners, context, sizes, strides):
        assert context == {context}
        return {name}(*[inners[name] for name in {names}], sizes, strides)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):{queries}
        kwargs = kwargs or {{}}
        if func in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):
            extras = [getattr(args[0], name).clone() for name in {names}[1:]]
            out = cls(func(args[0].inner), *extras, args[0].sizes, args[0].strides)
            return return_and_correct_aliasing(func, args, kwargs, out)
        lazy_bit = func._opname in ("_conj", "_neg_view")  # Nothing resolves those inside __torch_dispatch__.
        if torch.Tag.inplace_view in func.tags or "out" in kwargs or lazy_bit:
            raise NotImplementedError(f"{name} does not support {{func}}")
        plain_args, plain_kwargs = tree_map_only(cls, cls.plain, (args, kwargs))
        out = func(*plain_args, **plain_kwargs)
        if func._schema.is_mutable and out is plain_args[0]:
            return args[0]
        fresh = not func.is_view{outer_sizes}
        out = tree_map_only(torch.Tensor, lambda t: cls.pack(t, fresh{sizes}), out)
        return return_and_correct_aliasing(func, args, kwargs, out)"""

_ANSWER_QUERIES = """
        queries = {{
{rows}
        }}
        if answer := queries.get(func._opname.removeprefix("sym_")):
            return answer(*args)"""
_COMPUTE_SIZES = """
        by_shape_alone = fresh and isinstance(out, torch.Tensor) and torch.Tag.dynamic_output_shape not in func.tags
        sizes = cls.{method}(func, plain_args, plain_kwargs) if by_shape_alone else None"""


def name(traits: Mapping[str, str]) -> str:
    digits = "".join(str(choices.index(traits[trait])) for trait, choices in TRAITS.items())
    return f"Wrapper{digits}{behaviour.suffix(traits)}"


def queries_in_python(traits: Mapping[str, str]) -> tuple[str, ...]:
    """The queries that the class asks torch to send to `__torch_dispatch__`."""
    by_policy = {"none": (), "strides": ("stride",), "sizes": ("size", "stride")}[traits["policy"]]
    return by_policy + (() if traits["custom"] == "none" else (traits["custom"],))


def source(traits: Mapping[str, str]) -> str:
    fresh, other, unpack = _INNER_SHAPES[traits["inner_shape"]]
    extras = [extra for extra in _EXTRA_INNERS if extra in traits["extra_inners"]]
    rows = [*_QUERIES.get(traits["policy"], []), *_QUERIES.get(traits["custom"], [])]
    options = "" if traits["policy"] == "none" else f", dispatch_sizes_strides_policy={traits['policy']!r}"
    options += "" if traits["custom"] == "none" else f", dispatch_{traits['custom']}=True"
    method = {"paused": "sizes_of", "memo": "remembered_sizes_of"}.get(traits["outer_sizes"])
    text = _CLASS.format(
        name=name(traits),
        no_override=_NO_OVERRIDE if traits.get("override", "none") == "none" else "",
        options=options,
        extras="".join(f"{extra}, " for extra in extras),
        attributes="".join(f"self.{extra}, " for extra in extras),
        new_extras="".join(f"{_EXTRA_INNERS[extra]}, " for extra in extras),
        names=["inner", *extras],
        context=repr(("version", 1)) if traits["context"] == "yes" else None,
        pack=f"{fresh} if fresh and t.dim() and t.is_contiguous() else {other}" if fresh else other,
        unpack=unpack,
        queries=_ANSWER_QUERIES.format(rows=indent("\n".join(rows), " " * 12)) if rows else "",
        outer_sizes=_COMPUTE_SIZES.format(method=method) if method else "",
        sizes=", sizes" if method else "",
    )
    helpers = {"result": [], "paused": [_PAUSED_SIZES], "memo": [_PAUSED_SIZES, _MEMO_SIZES]}
    methods = [indent(helper, "    ") for helper in helpers[traits["outer_sizes"]]]
    return "\n".join([text, *methods, behaviour.source(traits, "wrapper")]).rstrip()
