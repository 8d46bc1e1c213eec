"""Exceptions as plain data: what was raised, at which step, by which torch function, and whether on purpose."""

import dis
import re
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import TracebackType

import torch

from shapefuzz.oracles import skips
from shapefuzz.oracles.facts.contents import Has, contents_of
from shapefuzz.oracles.facts.steps import facts_of, feeding
from shapefuzz.oracles.skips import Skip
from shapefuzz.strategies.case.source import PROGRAM_FILE, step_at
from shapefuzz.strategies.model import Arguments, Case

_TORCH = f"{Path(torch.__file__).parent}/"
_OURS = f"{Path(__file__).parent}/"
# Programs, their classes, and the code that torch prints for guards and graphs.
_TESTED_SOURCE = (PROGRAM_FILE, "<subclass", "<string", "<guards", "<expression", "<eval_with_key")
# Our functions that call a compiled function, or a backend, which may be a plugin's.
_CALL_WHAT_IS_TESTED = ("run_real", "compile_graph")

# Frames that only pass an error on.
_PLUMBING = re.compile(r"_*(check\w*|call__|fn|wrapper|inner|redispatch|\w*raise\w*|error\w*)|<\w+>")
_SHARED = re.compile(r"/(_dynamo|_functorch|_export|export|fx|_sympy)/|/(meta_utils|_guards|_python_dispatch)\.py")
_GRAPH_BREAK = "Unsupported"
_DTYPE = re.compile(r"(Complex)?(Half|Float|Double)|Bool|Byte|Char|Short|Int|Long")
_FORMS = {r"^-?\d+$": "a constant", r"\*\*": "a power", r"//": "a quotient", r" [-+] ": "a sum", r"\*": "a product"}


@dataclass(frozen=True)
class RaiseSite:
    """An exception's type, and the function of torch that raises it. Ids hash its text, so that has to stay.

    `detail` tells apart what one place raises: the reason for a graph break, or the form of a size that has no proxy.
    """

    exception: str
    function: str = ""
    detail: str = ""

    def __str__(self) -> str:
        if self.exception == _GRAPH_BREAK:
            return f"{self.exception} for {self.detail}"
        return self.exception + f" in {self.function}" * bool(self.function) + f" on {self.detail}" * bool(self.detail)

    @classmethod
    def parse(cls, text: str) -> "RaiseSite | None":
        """From the text that stores hold. None if that is empty."""
        parts = re.fullmatch(r"(\S+)(?: in (\S+))?(?: (?:on|for) (.*))?", text)
        return cls(*parts.groups("")) if parts else None


@dataclass(frozen=True)
class Failure:
    """The caller sees the type `raised`. Its root cause has the type `kind`, and comes from `function`.

    It is `general` if it comes from machinery that all ops share. `skip` is the reason, if any, that
    excuses it: for eager, why no other path could foresee it.
    """

    raised: str
    kind: str
    message: str
    function: str
    step: str | None
    skip: Skip | None
    frames: frozenset[str] = frozenset()
    deliberate: bool = False
    general: bool = False

    @property
    def graph_break(self) -> bool:
        return self.kind == _GRAPH_BREAK

    @property
    def raise_site(self) -> RaiseSite:
        """The tracer has a handler for each form of size, so that counts."""
        if self.graph_break:  # All are raised in one place.
            return RaiseSite(self.kind, detail=self.short_message)
        size, untracked, _ = self.message.partition("is not tracked with proxy")
        if not untracked:
            return RaiseSite(self.kind, self.function)
        if "Tensor(" in size:
            return RaiseSite(self.kind, self.function, "a tensor")
        size = size.rpartition(" (")[0]
        function = re.search(r"[A-Za-z_]\w+(?=\()", size)
        form = next((name for pattern, name in _FORMS.items() if re.search(pattern, size)), "a symbol")
        return RaiseSite(self.kind, self.function, function[0] if function else form)

    @property
    def short_message(self) -> str:
        """The start of the message, without what varies from one case to the next."""
        text = re.sub(
            r"^.*(?=is not tracked with proxy)| for <.*|(?<=recursion depth).*", "", self.message.partition("\n")[0]
        )
        text = re.sub(r"\(.*\)|\[.*\]|\{.*\}|<.*>|torch\.\w+|aten\.\S+|\S*\d\S*", "", text)
        return " ".join([word for word in re.findall(r"[A-Za-z_']{2,}", text) if not _DTYPE.fullmatch(word)][:7])


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while len(chain) < 12:
        last = chain[-1]
        # Dynamo hides the cause with `from None`, but the context is still there.
        wraps = type(last).__module__.startswith("torch._dynamo")
        inner = getattr(last, "inner_exception", None) or last.__cause__ or (last.__context__ if wraps else None)
        # Behind a C++ compiler's error is only its exit status.
        if inner is None or inner in chain or type(last).__name__ == "CppCompileError":
            break
        chain.append(inner)
    return chain


def _links(error: BaseException) -> list[TracebackType]:
    links, link = [], error.__traceback__
    while link:
        links.append(link)
        link = link.tb_next
    return links


def _raises(link: TracebackType) -> bool:
    return dis.opname[link.tb_frame.f_code.co_code[link.tb_lasti]] == "RAISE_VARARGS"


def _deliberate(error: BaseException) -> bool:
    links = _links(error)
    own = [position for position, link in enumerate(links) if not link.tb_frame.f_code.co_filename.startswith(_TORCH)]
    if not own:
        return False
    last, below = links[own[-1]], links[own[-1] + 1 :]
    if below:
        return below[0].tb_frame.f_code.co_name.startswith("_check")
    return _raises(last)


def _is_ours(error: BaseException) -> bool:
    """Whether the nearest code to the raise, other libraries aside, is shapefuzz's and not what it is testing."""
    links = _links(error)
    for link in reversed(links):
        code = link.tb_frame.f_code
        calls_what_is_tested = code.co_name in _CALL_WHAT_IS_TESTED and link is not links[-1]
        if calls_what_is_tested or code.co_filename.startswith((_TORCH, *_TESTED_SOURCE)):
            return False
        if code.co_filename.startswith(_OURS):
            # torch's C++ has no frame of its own.
            return not (link is links[-1] and isinstance(error, RuntimeError) and not _raises(link))
    return False


def _raised_in(error: BaseException) -> str:
    """As `file:function`."""
    for code in (link.tb_frame.f_code for link in _links(error)[-1:]):
        in_torch, generated = code.co_filename.startswith(_TORCH), code.co_filename.startswith("<")
        file = code.co_filename.removeprefix(_TORCH) if in_torch or generated else f"<user {code.co_filename}>"
        return f"{file}:{code.co_name}"
    return ""


def _contents(case: Case, call: Arguments, step: str | None) -> set[Has]:
    """Of the step that raises, and those before it that feed it. No other can excuse its error."""
    if step is None:
        return contents_of(case, call)
    return contents_of(case, call, feeding(case.first_steps(case.steps_before(step) + 1), facts_of(case, call), [step]))


def _excuse(
    rules: Sequence[skips.Rule], chain: Sequence[BaseException], contents: Callable[[], set[Has]]
) -> Skip | None:
    for error in reversed(chain):
        for rule in rules:
            of_class = any(re.fullmatch(rule.exception, kind.__name__) for kind in type(error).__mro__)
            # Dynamo wipes the tracebacks of the causes of a graph break.
            in_place = error.__traceback__ is None or re.search(rule.raised_in, _raised_in(error))
            fits = of_class and in_place and re.search(rule.message, str(error))
            if fits and (Has.ANY_OP in rule.needs or contents() & set(rule.needs)):
                return rule.reason
    return None


def _message(error: BaseException) -> str:
    """All errors of the C++ compiler start alike, so its own first complaint stands for one."""
    complaint = re.search(r"^\S+:\d+:\d+: error: (.*)", str(error), re.MULTILINE)
    return (complaint[1] if complaint else str(error).strip())[:600]


def describe(error: Exception, case: Case, call: Arguments | None = None, in_eager: bool = False) -> Failure:
    """Raises the error again if it is the harness's own."""
    chain = _chain(error)
    root = chain[-1]
    stacks = [[(f.f_code, line) for f, line in traceback.walk_tb(link.__traceback__)] for link in chain]
    frames = [frame for stack in stacks for frame in stack]
    if _is_ours(root):
        raise error
    lines = [line for code, line in frames if code.co_filename.startswith(PROGRAM_FILE)]
    lines += map(int, re.findall(rf'{PROGRAM_FILE} \w+>", line (\d+)', str(error)))
    in_torch = [
        code.co_name
        for code, _ in frames
        if code.co_filename.startswith(_TORCH) and "two_tensor" not in code.co_filename
    ]
    site = next((name for name in reversed(in_torch) if not _PLUMBING.fullmatch(name)), "")
    if isinstance(root, RecursionError) and in_torch:
        # Where the stack runs out depends on how deep it began.
        counts = Counter(name for name in in_torch if not _PLUMBING.fullmatch(name))
        site = min((name for name, count in counts.items() if count * 2 > max(counts.values())), default="")
    # Dynamo words some failures of the fake call as "unsupported"; then the cause decides.
    judged = [link for link in chain if link is root or "when making fake tensor call" not in str(link)]
    step = step_at(case, lines[0]) if lines else None
    contents = partial(_contents, case, case.inputs if call is None else call, step)
    skip = _excuse(skips.EAGER_RULES if in_eager else skips.PATH_RULES, judged, contents)
    if "gen_alias_from_base" in in_torch:
        # The op that is refused here is AOTAutograd's own choice, and no part of the program.
        skip = None
    raised_in = next((code.co_filename for code, _ in reversed(frames) if code.co_name == site), "")
    general = isinstance(root, RecursionError) or bool(_SHARED.search(raised_in))
    return Failure(
        type(error).__name__, type(root).__name__, _message(root), site, step, skip, frozenset(in_torch),
        _deliberate(root), general,
    )  # fmt: skip
