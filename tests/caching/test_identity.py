"""What makes two functions the same to a cache on disk, and what makes them differ."""

import collections
import functools
import itertools
import multiprocessing
import queue
import re
import struct
import threading
import types

import numpy as np
import pytest

from streamds.caching.identity import pipeline_digest
from tests.support import numbers, values


def digest(function):
    return pipeline_digest(numbers(1).map(function)._node, [])


def using(value):
    return lambda x: (value, x)[1]


def with_class_constant(n):
    config = type("Config", (), {"SIZE": n})
    return lambda x: x * config.SIZE


def with_inherited_constant(n):
    class Scale(type("Base", (), {"factor": n})):
        def __call__(self, x):
            return x * self.factor

    return Scale()


def with_module_constant(n):
    settings = types.ModuleType("settings")
    settings.SIZE = n
    return lambda x: x * settings.SIZE


def with_helper_method(n):
    return type(
        "Work", (), {"__call__": lambda self, x: self.do(x), "do": eval(f"lambda s, x: {n}")}
    )()


def with_name_that_another_object_is_given(size):
    def label(x):
        made = types.SimpleNamespace()
        made.size = size
        return made

    return label


def with_setter(n):
    class Scale:
        def set(self, by):
            self.by = by

        def __call__(self, x):
            return x * self.by

    (scale := Scale()).set(n)
    return scale


def with_argument_that_it_assigns(n):
    def generate(by):
        by = int(by)
        yield from (x * by for x in range(3))

    return using(generate(n))


def nested(value):
    for _ in range(30):
        value = types.SimpleNamespace(inner=value)
    return value


DIFFERING = {
    "pattern": lambda n: using(re.compile("a" * n)),
    "pattern's method": lambda n: re.compile("a" * n).findall,
    "struct": lambda n: using(struct.Struct(f"{n}i")),
    "mapping proxy": lambda n: using(types.MappingProxyType({"a": n})),
    "keys": lambda n: using({n: 0}.keys()),
    "mask": lambda n: using(np.ma.masked_equal([1, 2], n)),
    "memoized": lambda n: using(functools.cache(lambda: n)),
    "deep": lambda n: using(nested(n)),
    "class constant": with_class_constant,
    "inherited constant": with_inherited_constant,
    "module constant": with_module_constant,
    "helper method": with_helper_method,
    "attribute of a local": with_name_that_another_object_is_given,
    "argument of a generator": with_argument_that_it_assigns,
    "class as a default": lambda n: lambda x, c=type("Config", (), {"N": n}): c.N,  # noqa: B008
    "setter": with_setter,
}


@pytest.mark.parametrize("name", DIFFERING)
def test_another_value_gives_another_digest(name):
    build = DIFFERING[name]
    assert digest(build(1)) == digest(build(1)) != digest(build(2))


class Tally:
    total = 0

    def __init__(self):
        self.calls, self.seen, self.lock = 0, collections.Counter(), threading.Lock()
        self.stats = types.SimpleNamespace(rows=0)

    def __call__(self, x):
        self._note(x)
        return x * self.table[0]

    def _note(self, x):
        with self.lock:
            self.calls += 1
            self.stats.rows = self.stats.rows + 1
            self.seen[x] += 1
            Tally.total += 1

    @functools.cached_property
    def table(self):
        return [2]


def through_a_method():
    tally = Tally()
    return lambda x: tally._note(x)


def in_shared_memory():
    calls, groups = multiprocessing.Value("i"), collections.defaultdict(list)
    seen, ticks = queue.Queue(), itertools.count()

    def count(x):
        with calls.get_lock():
            calls.value += 1
        groups[x].append(x)
        seen.put(next(ticks))

    return count


@pytest.mark.parametrize("build", [Tally, through_a_method, in_shared_memory])
def test_keeping_count_changes_no_digest(build):
    before = digest(function := build())
    function(1)
    assert digest(function) == before


def test_a_mapped_file_is_told_by_its_part_and_its_times(tmp_path):
    def mapped():
        return np.load(tmp_path / "a.npy", mmap_mode="r")

    np.save(tmp_path / "a.npy", np.zeros(8))
    before = digest(using(mapped()[:4]))
    assert digest(using(mapped()[:4])) == before != digest(using(mapped()[4:]))
    np.save(tmp_path / "a.npy", np.ones(9))
    assert digest(using(mapped()[:4])) != before


def test_a_change_between_iterators_is_noticed_and_told(tmp_path):
    factor = 1
    data = numbers(3).map(lambda x: x * factor).cache(tmp_path)
    assert values(data) == [0, 1, 2]
    factor = 2
    with pytest.warns(RuntimeWarning, match="has changed since the last iterator"):
        assert values(data) == [0, 2, 4]
