"""When the profiler advises doing less, and what it shows of a cache."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import streamds as ds
from streamds import vision
from streamds.profiler.profile import NOTHING, Profile
from streamds.profiler.verdict import judge
from tests.support import encode, numbers, picture


def profile_of(data, folder, epochs=1):
    with ds.Profiler(folder) as profiler:
        for _ in range(epochs):
            list(data)
    report = profiler.analyse()
    saved = json.loads(next(folder.rglob("streamds_profile_0.json")).read_text())
    return report, Profile.from_dict(saved).pipelines[0]


def verdict_if_slow(data, folder, cpu=20.0, slowest=None):
    """Had the last op kept two workers busy for ten seconds, on two cores."""
    _, pipeline = profile_of(data, folder)
    for op in pipeline.ops:
        op.steady = NOTHING
    op = pipeline.ops[0]
    op.workers, op.steady = 2, NOTHING._replace(rows=1000, busy=10, work=20, cpu=cpu)
    op.step_seconds = {slowest or op.functions[0]: 1.0}
    timed = {"steps": 1000, "waited": 9, "consumed": 1, "observed": 10, "process_cpu": cpu}
    return judge(dataclasses.replace(pipeline, **timed, gil_held=0, children_cpu=0), 2)


def photos(side, steps, kind="JPEG"):
    file = np.frombuffer(encode(picture(side, side), kind), np.uint8)
    return ds.GeneratorDataset([(file,)] * 4, "image").map(steps)


def noisy(x):
    return x + ds.row_rng().random()


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (
            lambda: photos(40, [vision.Decode(), vision.RandomResizedCrop(32), vision.HWC2CHW()]),
            ".map([Decode], ...).cache().map([RandomResizedCrop, HWC2CHW], ...)",
        ),
        (
            lambda: photos(40, vision.RandomCropDecodeResize(32)),
            ".map([Decode], ...).cache().map([RandomResizedCrop], ...)",
        ),
        (
            lambda: photos(40, [vision.Decode(), vision.Resize(32), vision.CenterCrop(8)]),
            ".map([Decode, Resize, CenterCrop], ...).cache()  #",
        ),
        (lambda: photos(200, [vision.Decode(), vision.Resize(32)], "PNG"), ".cache()"),
        (lambda: photos(200, [vision.Decode(), vision.Resize(32)]), "Decode(scaled_decode=True)"),
        (lambda: photos(200, vision.RandomCropDecodeResize(32)), "(..., scaled_decode=True)"),
        (lambda: photos(200, vision.RandomCropDecodeResize(32, scaled_decode=True)), ".cache()"),
        (lambda: numbers(4).map(abs), ".map([abs], ...).cache()"),
        (lambda: numbers(4).map_rows(dict), ".map_rows(...).cache()"),
        (lambda: numbers(4).map(noisy), "Make noisy cheaper"),
        (lambda: numbers(4).shuffle(2).batch(2).map(abs), "Make abs cheaper"),
        (lambda: photos(9, vision.RandomCropDecodeResize(8)).map(abs), "Make abs cheaper"),
    ],
)
def test_an_op_with_every_core_is_told_how_to_do_less(build, advice, tmp_path):
    verdict = verdict_if_slow(build(), tmp_path)
    assert advice in verdict.advice and verdict.workers is None


@pytest.mark.parametrize("cpu", [6.0, 13.0])
def test_other_programs_on_its_cores_do_not_call_for_more_workers(cpu, tmp_path):
    verdict = verdict_if_slow(photos(40, vision.Decode()), tmp_path, cpu)
    assert (verdict.cause, verdict.workers) == ("cpu", None)


def test_a_caches_hits_are_shown_and_no_second_cache_is_advised(tmp_path):
    report, pipeline = profile_of(numbers(10).map(abs).cache(), tmp_path, epochs=4)
    assert "hits: 30 of 40 rows (75%)" in str(report)
    assert "hits: 30 of 40" in report._repr_html_()
    assert [op.cacheable_steps for op in pipeline.ops] == [0, 0, 0]


def test_a_profile_of_format_2_is_read():
    saved = json.loads((Path(__file__).parents[1] / "stored/profile_format_2.json").read_text())
    cache = Profile.from_dict(saved).pipelines[0].ops[0]
    assert (cache.name, cache.hits, cache.misses) == ("Cache", 3, 3)
