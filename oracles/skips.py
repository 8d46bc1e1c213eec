"""Every reason to give no verdict, and the errors that stand for one."""

from dataclasses import dataclass
from enum import StrEnum

from shapefuzz.oracles.facts.contents import Has


class Skip(StrEnum):
    """Why a run has no verdict."""

    # torch says that it does not take the program.
    DATA_DEPENDENT_GUARD = "data-dependent guard"
    DATA_DEPENDENT_OUTPUT = "data-dependent output"
    NO_FAKE_KERNEL = "no fake kernel"
    NOT_FAKEABLE = "input cannot be made fake"
    CONSTRAINS_DIM = "program constrains a dim declared dynamic"
    RECOMPILE_LIMIT = "recompile limit"
    UNCAPTURED_REGION = "Dynamo cannot capture the region"
    GRAPH_BREAK = "Dynamo does not support the program"
    USER_ERROR = "declared user error"
    NOT_IMPLEMENTED = "declared as not implemented"
    UNBACKED_BROADCAST = "unbacked sizes are assumed not to broadcast"
    REFUSED_ALIASING = "AOTAutograd refuses this aliasing"
    OVERLAPPING_WRITE = "writes to overlapping memory"
    STRIDED_WRITE = "functionalisation bans a write through as_strided of a view"
    NEEDS_DATA = "needs real data"
    OTHER_TANGENT = "tangent differs from the guess"
    DONATED_BUFFERS = "a backward pass with donated buffers cannot keep its graph"
    SAVED_OPERAND = "a higher-order op saves its operands, and the program writes to one"
    MIXED_BRANCHES = "sym_ite asks for two branches of one type"
    NON_FINITE_MATRIX = "torch.linalg promises nothing for NaN or inf"
    BROKEN_ASSUMPTION = "the data breaks an assumption checked at run time"
    # Eager raises for a reason that no path without data, or without the CPU's kernels, could foresee.
    EAGER_DATA = "eager's error: depends on data"
    EAGER_ARITHMETIC = "eager's error: arithmetic that the graph does at run time"
    EAGER_OVERLAP = "eager's error: depends on overlap"
    EAGER_NO_KERNEL = "eager's error: eager has no kernel"
    EAGER_MEMORY = "eager's error: out of memory"
    # Eager gives nothing to compare with.
    UNKNOWN_SYMBOL = "the trace assumes something of a size that the program does not return"
    UNSTABLE_SIZE = "a size depends on rounding or on random data"
    BAD_INPUTS = "the inputs cannot be built"
    OUTSIDE_CONSTRAINTS = "the input is outside the constraints"
    TOO_LONG = "a block goes beyond the limits of a case"
    SPARSE = "sparse tensors are not compared"
    INPUT_METADATA = "the program changes the metadata of an input"
    BAD_OFFSETS = "offsets do not fit the values of a jagged tensor"
    NEGATIVE_SIZE = "eager makes a tensor of negative size"
    NO_BACKWARD = "the backward pass fails in eager too"
    NO_COLLECTIVES = "the fake process group moves no data"
    FAKE_CUDA_FAILS = "fake cuda run fails"
    CUDA_AUTOGRAD = "autograd on cuda tensors needs a CUDA build"
    # The variant cannot hold these inputs.
    SUBCLASS = "the variant does not take this subclass"
    NOT_ONLY_TENSORS = "the variant takes and returns only plain tensors"
    PYTHON_STATE = "only a compiled function takes Python state"
    MODULE = "the variant takes no module"
    WRITES_TO_INPUT = "the variant takes no program that writes to its inputs"
    GRAD_MODE = "a graph of ops below autograd does not keep no_grad"
    DETACH = "the default decompositions do not keep detach"
    OWN_BACKWARD = "a traced or exported graph does not keep the backward of an autograd.Function"
    UNAVAILABLE = "this machine or this torch cannot run the variant"
    NOT_COMPILED = "Dynamo ran the program in eager"
    NO_PLAIN_RUN = "the program is not one of DTensors that plain tensors can run too"
    DTENSOR_REFUSES = "DTensor does not take the program"
    FUNCTION_SUBCLASS = "outside Dynamo, a fake tensor does not keep a class that has only __torch_function__"
    RAGGED_SIZE = "a jagged tensor keeps its real ragged size outside Dynamo"
    GUARDS_REJECT = "the guards reject the input"
    GUARDS_RAISE = "the guards raise"


class Exempt(StrEnum):
    """Why an element of a result has no single right value. Where two reasons meet, the later one counts."""

    RANDOM = "random"
    REDRAWN = "random, even with eager's seed"
    UNORDERED = "the order of the results is not defined"
    TIE = "an index that breaks a tie"
    UNSTABLE = "rounding decides it"
    WRITTEN_TWICE = "several indices write to one element"
    OUTSIDE_DOMAIN = "the op is not defined for this value"
    BEYOND_TENSOR = "as_strided reads beyond its tensor"
    OVERLAP = "a write to overlapping memory"
    UNINITIALISED = "uninitialised"
    COLLECTIVE = "the fake process group moves no data"
    NOT_TRACKED = "eager does not run under a dispatch mode"
    UNREPEATABLE = "eager gives other values each time, as with an iterator or other state that cannot be put back"


class Skipped(Exception):
    """A run gives no verdict for this input."""

    def __init__(self, reason: Skip) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Rule:
    """Excuses an error of the class `exception` with this `message`, in a case that has one of `needs`.

    The texts are regular expressions. `raised_in` is held against `file:function`, with the file's path inside torch.
    """

    reason: Skip
    exception: str
    message: str
    raised_in: str
    needs: tuple[Has, ...]


_FAKE = r"_subclasses/|_library/|^_ops\.py|^library\.py"
_SHAPES = r"fx/experimental/"
_DYNAMO = r"_dynamo/"
_AOT = r"_functorch/"
_SUBCLASS = r"^<subclass|^<user|distributed/|nested/"
# An error from C++ is raised in the Python frame that called it, which may be any.
_KERNEL = ""
_DATA = (Has.DATA, Has.INDEX)
_NOT_YET = r"not implemented yet|(is|are) not (currently|yet) supported|currently does not support|NYI"
# Dims are declared so that the example fits them, so a claim that it does not is a finding.
_NOT_ABOUT_THE_EXAMPLE = r"^(?!.* is not equal to |Expected input )"

# Errors with which a path says that it does not take a program.
PATH_RULES = (
    Rule(Skip.DATA_DEPENDENT_GUARD, "GuardOnDataDependentSymNode", "", _SHAPES, _DATA),
    Rule(
        Skip.DATA_DEPENDENT_GUARD, "UserError|RuntimeError",
        "Could not (guard on|extract .* from) data-dependent", _KERNEL, _DATA,
    ),
    Rule(Skip.DATA_DEPENDENT_GUARD, "Unsupported", "[Dd]ata.dependent|Dynamic slicing", _DYNAMO, _DATA),
    Rule(Skip.DATA_DEPENDENT_OUTPUT, "DataDependentOutputException|DynamicOutputShapeException", "", _FAKE, _DATA),
    Rule(Skip.DATA_DEPENDENT_OUTPUT, "RuntimeError", "trying to get value out of a tracing tensor", _SHAPES, _DATA),
    Rule(Skip.NEEDS_DATA, "RuntimeError", r"numpy\(\) is not supported|Cannot access data pointer", _KERNEL, _DATA),
    Rule(Skip.NEEDS_DATA, "TypeError", "unhashable type: non-nested SymInt", r"^__init__\.py", (Has.SUBCLASS,)),
    Rule(Skip.UNBACKED_BROADCAST, "RuntimeError", "non-broadcasting semantics require", r"^__init__\.py", (Has.DATA,)),
    Rule(
        Skip.BROKEN_ASSUMPTION, "RuntimeError",
        r"Runtime assertion failed.*\b(u|zuf)\d|Invalid value range", _KERNEL, (Has.DATA,),
    ),
    Rule(Skip.NO_FAKE_KERNEL, "UnsupportedOperatorException", "", _FAKE, (Has.ANY_OP,)),
    Rule(Skip.NO_FAKE_KERNEL, "RuntimeError", "There was no fake impl registered", _FAKE, (Has.USER_CODE,)),
    Rule(Skip.NOT_FAKEABLE, "UnsupportedFakeTensorException", "", _FAKE, (Has.SUBCLASS,)),
    # `specialisation` then asks eager whether the program really needs the constraint.
    Rule(
        Skip.CONSTRAINS_DIM, "ConstraintViolationError",
        _NOT_ABOUT_THE_EXAMPLE, f"{_SHAPES}|{_DYNAMO}|export/", (Has.SYMBOLIC_SIZE,),
    ),
    Rule(
        Skip.RECOMPILE_LIMIT, "FailOnRecompileLimitHit|RecompileLimitExceeded|Unsupported",
        "(?i)recompile.limit", _DYNAMO, (Has.ANY_OP,),
    ),
    Rule(Skip.UNCAPTURED_REGION, "UncapturedHigherOrderOpError", "", _DYNAMO, (Has.FUNCTION,)),
    # In any other case a graph break is a finding.
    Rule(Skip.GRAPH_BREAK, "Unsupported", "", _DYNAMO, (Has.USER_CODE, Has.PYTHON)),
    Rule(Skip.USER_ERROR, "UserError", "", f"{_DYNAMO}|export/", (Has.USER_CODE, Has.FUNCTION)),
    Rule(Skip.NOT_IMPLEMENTED, "NotImplementedError", "", _SUBCLASS, (Has.SUBCLASS,)),
    Rule(Skip.NOT_IMPLEMENTED, "RuntimeError|AssertionError", _NOT_YET, f"{_SUBCLASS}|{_AOT}", (Has.SUBCLASS,)),
    Rule(Skip.NOT_IMPLEMENTED, "AssertionError", _NOT_YET, f"{_DYNAMO}.*:mark_unbacked", (Has.UNBACKED_WRAPPER,)),
    Rule(
        Skip.REFUSED_ALIASING, "RuntimeError|AssertionError",
        r"aot_autograd\(\) does not yet handle|Encountered aliased inputs that are mutated"
        r"|is currently being used with tensor subclass", _AOT, (Has.WRITE,),
    ),
    Rule(Skip.REFUSED_ALIASING, "AssertionError", "ANY output aliasing .* unsupported", _AOT, (Has.SUBCLASS,)),
    Rule(
        Skip.OVERLAPPING_WRITE, "RuntimeError",
        "refers? to a single memory location|being mutated that has internal overlap", _KERNEL, (Has.WRITE,),
    ),
    Rule(Skip.STRIDED_WRITE, "RuntimeError", r"as_strided\(\) is non-compositional", _KERNEL, (Has.WRITE,)),
    Rule(
        Skip.OTHER_TANGENT, "RuntimeError",
        r"guessed its\s+metadata incorrectly|__coerce_same_metadata_as_tangent__", _AOT, (Has.SUBCLASS,),
    ),
    Rule(Skip.DONATED_BUFFERS, "RuntimeError", "non-empty donated buffers", r"^__init__\.py", (Has.KEPT_GRAPH,)),
    Rule(Skip.SAVED_OPERAND, "RuntimeError", "modified by an inplace operation", "^_higher_order_ops/", (Has.WRITE,)),
    Rule(Skip.NON_FINITE_MATRIX, "_LinAlgError", "", _KERNEL, (Has.NOT_FINITE,)),
    Rule(Skip.NON_FINITE_MATRIX, "RuntimeError", r"^torch\.linalg.* infs or NaNs", _KERNEL, (Has.NOT_FINITE,)),
    Rule(Skip.MIXED_BRANCHES, "AssertionError", "", r"^__init__\.py:sym_ite", (Has.ARITHMETIC,)),
    Rule(
        Skip.NO_COLLECTIVES, "IndexError|RuntimeError",
        "(?<!imension )(?<!list index )(?<!tuple index )out of (bounds|range)", _KERNEL, (Has.DTENSOR_INDEX,),
    ),
)  # fmt: skip

_BAD_VALUES = (
    r"(?<!imension )out of (bounds|range)|Class values must|non-negative|can not be negative"
    r"|number of ones in mask|Number of elements of source"
)
# A check of the op's own, such as "only supports boolean masks", is one that a fake kernel can make too.
_NO_KERNEL = r"not (yet )?implemented|Could not run|(?i:(support|implement).*\bCPU\b|\bCPU\b.*(support|implement))"
# Errors of eager that no path could foresee, since it has no data or not the CPU's kernels.
EAGER_RULES = (
    Rule(Skip.EAGER_DATA, "IndexError|RuntimeError", _BAD_VALUES, _KERNEL, (Has.INDEX, Has.DATA)),
    Rule(Skip.EAGER_DATA, "_LinAlgError", "", _KERNEL, (Has.ANY_OP,)),
    Rule(
        Skip.EAGER_DATA, "RuntimeError",
        "ZeroDivision|without overflow|overlap add min|weights sum to zero", _KERNEL, (Has.ANY_OP,),
    ),
    Rule(
        Skip.EAGER_ARITHMETIC, "ZeroDivisionError|ValueError",
        "by zero|math domain|negative shift", "^<program", (Has.ARITHMETIC,),
    ),
    # A symbol stands for an int64, so no trace checks that it is one.
    Rule(
        Skip.EAGER_ARITHMETIC, "OverflowError|RuntimeError",
        "int too big|negative int to unsigned|Overflow when unpacking", _KERNEL, (Has.SYMBOLIC_SIZE,),
    ),
    Rule(Skip.EAGER_OVERLAP, "RuntimeError", "single memory location|unsupported operation: ", _KERNEL, (Has.WRITE,)),
    Rule(Skip.EAGER_NO_KERNEL, "RuntimeError|TypeError", _NO_KERNEL, _KERNEL, (Has.ANY_OP,)),
    Rule(Skip.EAGER_MEMORY, "RuntimeError|MemoryError", "allocate memory|bad_alloc", _KERNEL, (Has.ANY_OP,)),
)  # fmt: skip
