"""Transforms for any kind of data. Each works in a map, or called directly."""

from typing import TYPE_CHECKING

from streamds.core.absent import explain_absence
from streamds.core.lazy import exports_on_use

if TYPE_CHECKING:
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

# The engine needs only two modules of this package, so its names are imported on first use.
_HOMES = {
    "Compose": "compose",
    "Concatenate": "columns",
    "Duplicate": "columns",
    "Fill": "elementwise",
    "Mask": "elementwise",
    "OneHot": "one_hot",
    "PadEnd": "slicing",
    "RandomApply": "random_steps",
    "RandomChoice": "random_steps",
    "RandomOrder": "random_steps",
    "Relational": "elementwise",
    "Slice": "slicing",
    "TypeCast": "type_cast",
}

if not TYPE_CHECKING:
    _absent = explain_absence(__name__, "Plugin Unique not_random vision")
    __getattr__, __dir__ = exports_on_use(__name__, _HOMES, _absent)
