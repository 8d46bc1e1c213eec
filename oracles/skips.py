"""Every reason to give no verdict, and the errors that stand for one."""

from enum import StrEnum


class Skip(StrEnum):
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
    NEEDS_DATA = "needs real data"
    OTHER_TANGENT = "tangent differs from the guess"
    MIXED_BRANCHES = "sym_ite asks for two branches of one type"
    BROKEN_ASSUMPTION = "the data breaks an assumption checked at run time"
    # Eager raises for a reason that no path without data, or without the CPU's kernels, could foresee.
    EAGER_DATA = "eager's error: depends on data"
    EAGER_OVERLAP = "eager's error: depends on overlap"
    EAGER_NO_KERNEL = "eager's error: eager has no kernel"
    EAGER_MEMORY = "eager's error: out of memory"
    # Eager gives nothing to compare with.
    BAD_INPUTS = "the inputs cannot be built"
    OUTSIDE_CONSTRAINTS = "the input is outside the constraints"
    SPARSE = "sparse tensors are not compared"
    INPUT_METADATA = "the program changes the metadata of an input"
    BAD_OFFSETS = "offsets do not fit the values of a jagged tensor"
    NO_BACKWARD = "the backward pass fails in eager too"
    NO_COLLECTIVES = "the fake process group moves no data"
    FAKE_CUDA_FAILS = "fake cuda run fails"
    CUDA_AUTOGRAD = "autograd on cuda tensors needs a CUDA build"
    # The variant cannot hold these inputs.
    SUBCLASS = "subclasses are traced through the compile path"
    FUNCTION_SUBCLASS = "outside Dynamo, a fake tensor does not keep a class that has only __torch_function__"
    RAGGED_SIZE = "a jagged tensor keeps its real ragged size outside Dynamo"
    GUARDS_RAISE = "the guards raise"


class Skipped(Exception):
    """A run gives no verdict for this input."""

    def __init__(self, reason: Skip) -> None:
        super().__init__(reason)
        self.reason = reason


# Exceptions with which a path says that it does not take a program.
BY_EXCEPTION = {
    "GuardOnDataDependentSymNode": Skip.DATA_DEPENDENT_GUARD,
    "DataDependentOutputException": Skip.DATA_DEPENDENT_OUTPUT,
    "DynamicOutputShapeException": Skip.DATA_DEPENDENT_OUTPUT,
    "UnsupportedOperatorException": Skip.NO_FAKE_KERNEL,
    "UnsupportedFakeTensorException": Skip.NOT_FAKEABLE,
    "ConstraintViolationError": Skip.CONSTRAINS_DIM,
    "FailOnRecompileLimitHit": Skip.RECOMPILE_LIMIT,
    "RecompileLimitExceeded": Skip.RECOMPILE_LIMIT,
    "UncapturedHigherOrderOpError": Skip.UNCAPTURED_REGION,
    "Unsupported": Skip.GRAPH_BREAK,
    "UserError": Skip.USER_ERROR,
    "NotImplementedError": Skip.NOT_IMPLEMENTED,
}
BY_MESSAGE = {
    r"Could not (guard on|extract specialized integer from) data-dependent": Skip.DATA_DEPENDENT_GUARD,
    r"non-broadcasting semantics require": Skip.UNBACKED_BROADCAST,
    r"trying to get value out of a tracing tensor": Skip.DATA_DEPENDENT_OUTPUT,
    r"not implemented yet|(is|are) not (currently|yet) supported|currently does not support|NYI": (
        Skip.NOT_IMPLEMENTED
    ),
    r"aot_autograd\(\) does not yet handle|Encountered aliased inputs that are mutated"
    r"|is currently being used with tensor subclass": Skip.REFUSED_ALIASING,
    r"refers? to a single memory location": Skip.OVERLAPPING_WRITE,
    r"numpy\(\) is not supported|Cannot access data pointer|unhashable type: non-nested SymInt": Skip.NEEDS_DATA,
    r"There was no fake impl registered": Skip.NO_FAKE_KERNEL,
    r"guessed its\s+metadata incorrectly|__coerce_same_metadata_as_tangent__": Skip.OTHER_TANGENT,
}
# Errors of eager that no path without data, or without this device's kernels, could foresee.
BY_EAGER_MESSAGE = {
    r"(?<!Dimension )(?<!dimension )out of (bounds|range)|Class values must|non-negative|can not be negative"
    r"|number of ones in mask|ZeroDivision|by zero|without overflow|Number of elements of source"
    r"|LinAlgError|math domain|overlap add min|weights sum to zero": Skip.EAGER_DATA,
    r"single memory location|unsupported operation: ": Skip.EAGER_OVERLAP,
    r"not implemented for|not supported|does not support|doesn't support|nsupported|only supports?"
    r"|not yet implemented|is not implemented|Could not run": Skip.EAGER_NO_KERNEL,
    r"allocate memory|bad_alloc": Skip.EAGER_MEMORY,
}
