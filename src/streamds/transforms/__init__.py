"""Transforms for any kind of data. Each works in a map, or called directly."""

from typing import TYPE_CHECKING

from streamds.core.absent import explain_absence
from streamds.transforms import c_transforms, py_transforms, transforms
from streamds.transforms.columns import Concatenate, Duplicate
from streamds.transforms.compose import Compose
from streamds.transforms.elementwise import Fill, Mask, Relational
from streamds.transforms.one_hot import OneHot
from streamds.transforms.random_steps import RandomApply, RandomChoice, RandomOrder
from streamds.transforms.slicing import PadEnd, Slice
from streamds.transforms.type_cast import TypeCast

__all__ = [
    "Compose",
    "Concatenate",
    "Duplicate",
    "Fill",
    "Mask",
    "OneHot",
    "PadEnd",
    "RandomApply",
    "RandomChoice",
    "RandomOrder",
    "Relational",
    "Slice",
    "TypeCast",
    "c_transforms",
    "py_transforms",
    "transforms",
]

if not TYPE_CHECKING:
    __getattr__ = explain_absence(__name__, "Plugin Unique not_random vision")
