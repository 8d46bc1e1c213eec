"""The reference for a GPU. Eager's own kernels differ between devices, and that is no fault of the compiler."""

from dataclasses import replace
from typing import Any

from shapefuzz.oracles.compare import alias_differences, differences
from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.observation import Sample
from shapefuzz.oracles.paths.compile import PROMISED
from shapefuzz.oracles.paths.triton import on_device
from shapefuzz.oracles.readers import Program
from shapefuzz.oracles.skips import Skip, Skipped
from shapefuzz.oracles.tolerance.elements import differing
from shapefuzz.strategies.model import Arguments


def _differs(sample: Sample) -> bool:
    real, got = sample.real, sample.got
    has_wrong_values = any(mismatch.wrong for mismatch in sample.mismatches.values())
    return (
        bool(got.failure) or has_wrong_values or any((*differences(real, got, PROMISED), *alias_differences(real, got)))
    )


class EagerOnBoth(Eager):
    """A difference from eager on the CPU counts only where eager on the device agrees with that."""

    def __init__(self, on_cpu: Eager, device: str = "cuda") -> None:
        vars(self).update(vars(on_cpu))
        self.device = device

    def sample(self, stage: str, call: Arguments, function: Program, *args: Any, **options: Any) -> Sample:
        # Where the CPU raises for a bad index, a GPU's kernel asserts, and takes the process with it.
        if self.outcome(call).failure:
            raise Skipped(Skip.REFUSED_ON_CPU)
        sample = super().sample(stage, call, function, *args, **options)
        if not _differs(sample):
            return sample
        control = super().sample(stage, call, on_device(self.program, self.device), *args, **options)
        if _differs(control):
            raise Skipped(Skip.DEVICES_DIFFER)
        # The control may be at the edge of the tolerance, and the compiled result just beyond it.
        for address, mismatch in sample.mismatches.items():
            apart = differing(control.got.data[address], sample.got.data[address]).flatten()
            sample.mismatches[address] = replace(mismatch, wrong=tuple(at for at in mismatch.wrong if apart[at]))
        return sample
