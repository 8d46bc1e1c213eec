"""Hypothesis strategies for tensors and programs, and the Case that they make."""

from shapefuzz.strategies.case.codec import load_case, save_case
from shapefuzz.strategies.case.source import build_inputs, build_program, program_source
from shapefuzz.strategies.model import Case, Input, Scalar, Step
from shapefuzz.strategies.public import (
    arithmetic_cases,
    cases,
    inputs,
    mutants,
    subclass_cases,
    subclass_tensors,
    tensors,
)

__all__ = [
    "Case",
    "Input",
    "Scalar",
    "Step",
    "arithmetic_cases",
    "build_inputs",
    "build_program",
    "cases",
    "inputs",
    "load_case",
    "mutants",
    "program_source",
    "save_case",
    "subclass_cases",
    "subclass_tensors",
    "tensors",
]
