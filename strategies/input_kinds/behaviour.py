"""The source of what a drawn subclass does beyond holding data: its `__torch_function__`, methods and attributes."""

from collections.abc import Mapping

TRAITS = {
    "override": ("none", "passes", "scales", "swaps", "reads_attribute"),
    "members": ("no", "yes"),
}

# Nothing that reads or compares a result calls these methods, so only programs meet the override.
_OVERRIDDEN = "(torch.Tensor.add, torch.Tensor.mul, torch.Tensor.neg, torch.Tensor.sin, torch.Tensor.sum)"
_OVERRIDE = """
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {{}}{before}
        {call}{after}
        return out
"""
_CALLS = {
    "wrapper": "with torch._C.DisableTorchFunctionSubclass():\n            out = func(*args, **kwargs)",
    "dense": "out = super().__torch_function__(func, types, args, kwargs)",
}
_SWAP = """
        if func is torch.Tensor.add:
            func = torch.Tensor.mul if not kwargs else func
        elif func is torch.Tensor.neg:
            func = torch.Tensor.abs"""
_SCALE = f"""
        if func in {_OVERRIDDEN} and isinstance(args[0], cls):
            out = torch.mul(out, {{factor}})"""

_MEMBERS = """
    def gained(self):
        return torch.mul(self, self.gain)

    def with_gain(self, gain):
        self.gain = gain
        return self

    def unwrapped(self):
        {unwrap}

    def rewrapped(self, t):
        return {wrap}
"""
_CONVERSIONS = {
    "wrapper": {"unwrap": "return self.plain().clone()", "wrap": "type(self).pack(t.detach().clone())"},
    "dense": {
        "unwrap": "with torch._C.DisableTorchFunctionSubclass():\n            return self.clone()",
        "wrap": "t.clone().as_subclass(type(self))",
    },
}


def suffix(traits: Mapping[str, str]) -> str:
    """For the name of a class. It is empty for one with no behaviour."""
    digits = "".join(str(choices.index(traits.get(trait, choices[0]))) for trait, choices in TRAITS.items())
    return f"_{digits}" if int(digits) else ""


def source(traits: Mapping[str, str], storage: str) -> str:
    """Lines for the body of a class. `storage` is `wrapper` if it holds inner tensors, and else `dense`."""
    override, has_members = traits.get("override", "none"), traits.get("members") == "yes"
    parts = ["\n    gain = 3\n"] if has_members or override == "reads_attribute" else []
    if override != "none":
        factor = {"scales": "2", "reads_attribute": "args[0].gain"}.get(override)
        before, after = _SWAP if override == "swaps" else "", _SCALE.format(factor=factor) if factor else ""
        parts.append(_OVERRIDE.format(before=before, call=_CALLS[storage], after=after))
    if has_members:
        parts.append(_MEMBERS.format(**_CONVERSIONS[storage]))
    return "".join(parts)
