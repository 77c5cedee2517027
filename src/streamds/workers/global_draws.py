"""Noticing that a user's function draws, on a thread, from a generator of the whole process.

No state can restore such draws. That a generator has moved during a job proves nothing, since the
training loop draws too. So a few rows are then followed with ``sys.setprofile``, which sees only
its own thread, to find whether it moves during a call that could have drawn from it.
"""

import dis
import functools
import itertools
import pickle
import random
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from streamds.runtime.stage import Stage

_MODULES = ("random", "numpy.random", "torch")
_TORCH_DRAWS = frozenset(
    {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like"}
    | {"bernoulli", "binomial", "multinomial", "normal", "poisson", "dropout", "dropout_"}
    | {"bernoulli_", "cauchy_", "exponential_", "geometric_", "log_normal_", "normal_"}
    | {"random_", "uniform_", "_sample_dirichlet", "_standard_gamma"}
)

# Costs are counted in profile events, each of which takes about a microsecond.
_EVENTS_AT_FIRST = 5_000
_EVENTS_A_SECOND = 2_000
_MOST_EVENTS_IN_A_ROW = 100_000
_COST_OF_COMPARING = 100


class DrawWatch:
    """Watches one op. It warns once it has seen a draw and a state has been saved or loaded."""

    def __init__(self) -> None:
        self._drawn_from: str | None = None
        self._has_moved = self._matters = False
        self._began, self._spent = time.monotonic(), 0

    def note_checkpoint(self, stage: Stage) -> None:
        self._matters = True
        self._warn(stage)

    @contextmanager
    def job(self, stage: Stage, function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
        """What to call for the rows of one job, in place of `function`."""
        if not self._may_look():
            yield function
        elif self._has_moved:
            yield functools.partial(self._follow, stage, function)
        else:
            self._spent += _COST_OF_COMPARING * len(_MODULES)
            before = list(map(_state, _MODULES))
            yield function
            if list(map(_state, _MODULES)) != before:
                self._has_moved = True

    def _may_look(self) -> bool:
        earned = _EVENTS_AT_FIRST + _EVENTS_A_SECOND * (time.monotonic() - self._began)
        return self._drawn_from is None and self._spent < earned

    def _follow(self, stage: Stage, function: Callable[..., Any], *cells: Any) -> Any:
        if not self._may_look() or sys.getprofile() is not None:
            return function(*cells)
        sys.setprofile(follower := _Follower())
        try:
            return function(*cells)
        finally:
            if sys.getprofile() is follower:
                sys.setprofile(None)
            self._spent += follower.events
            self._drawn_from = self._drawn_from or follower.drawn_from
            self._warn(stage)

    def _warn(self, stage: Stage) -> None:
        if self._matters and self._drawn_from is not None:
            stage.warn_once(
                "global draws",
                f"it draws from the global generator of `{self._drawn_from}` on a thread. A state "
                "does not restore that, so a resumed run may draw other values. Draw from "
                'ds.row_rng(), or use executor="process", which seeds it for each row',
            )


_watches: weakref.WeakKeyDictionary[Stage, DrawWatch] = weakref.WeakKeyDictionary()


def watch_of(stage: Stage) -> DrawWatch:
    return _watches.get(stage) or _watches.setdefault(stage, DrawWatch())


class _Follower:
    """A profile function, for one row."""

    def __init__(self) -> None:
        self.events = 0
        self.drawn_from: str | None = None
        self._suspect: tuple[str, object] | None = None
        self._names_numpy: dict[CodeType, bool] = {}

    def __call__(self, frame: FrameType, event: str, builtin: Any) -> None:
        self.events += 1
        if self._suspect is not None and _state(self._suspect[0]) != self._suspect[1]:
            self.drawn_from = self._suspect[0]
        if self.drawn_from is not None or self.events > _MOST_EVENTS_IN_A_ROW:
            sys.setprofile(None)
        elif (module := self._may_draw_next(frame, event, builtin)) is None:
            self._suspect = None
        else:
            self.events += _COST_OF_COMPARING
            self._suspect = module, _state(module)

    def _may_draw_next(self, frame: FrameType, event: str, builtin: Any) -> str | None:
        """The module that this thread could draw from before its next event."""
        if event == "c_call":
            return _drawn_from_by(builtin, frame.f_code)
        # Cython's functions cause no events, so NumPy's are sought in the code that runs next.
        running = frame.f_back if event == "return" else frame
        if running is None:
            return None
        if (named := self._names_numpy.get(running.f_code)) is None:
            named = self._names_numpy[running.f_code] = _names_numpys_draws(running)
        return "numpy.random" if named else None


def _drawn_from_by(builtin: Any, caller: CodeType) -> str | None:
    if getattr(builtin, "__self__", None) is random.random.__self__:  # type: ignore[attr-defined]
        return "random"
    if _is_numpys_draw(builtin):
        return "numpy.random"
    if builtin.__name__ not in _TORCH_DRAWS:
        return None
    keywords = (names for names in caller.co_consts if isinstance(names, tuple))
    return None if "generator" in itertools.chain(*keywords) else "torch"


def _names_numpys_draws(frame: FrameType) -> bool:
    """Whether its code has ``np.random.rand``, ``npr.rand`` or an imported ``rand``, say."""
    module, code, scope = sys.modules.get("numpy.random"), frame.f_code, frame.f_globals
    if module is None or not any(  # Disassembling is slow, and most code needs none.
        name == "random" or scope.get(name) is module or _is_numpys_draw(scope.get(name))
        for name in code.co_names
    ):
        return False
    value = None
    for operation, name in _instructions(code):
        if operation == "LOAD_GLOBAL":
            value = scope.get(name)
        elif operation in ("LOAD_ATTR", "LOAD_METHOD") and value is module:
            value = vars(module).get(name)
        else:
            value = module if operation.startswith("LOAD") and name == "random" else None
        if _is_numpys_draw(value):
            return True
    return False


@functools.lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[tuple[str, Any]]:
    steps = dis.get_instructions(code)
    return [(step.opname, step.argval) for step in steps if step.opname != "EXTENDED_ARG"]


def _is_numpys_draw(value: Any) -> bool:
    rand = getattr(sys.modules.get("numpy.random"), "rand", None)
    return rand is not None and type(value) is type(rand) and value.__self__ is rand.__self__


def _state(module: str) -> object:
    """Something that each draw changes, or None until the module has been imported."""
    loaded = sys.modules.get(module)
    if module == "random":
        return random.getstate()
    if module == "torch":
        state = getattr(loaded, "get_rng_state", None)
        return state and state().numpy().tobytes()
    generator = getattr(loaded, "get_bit_generator", None)
    return generator and pickle.dumps(generator().state)
