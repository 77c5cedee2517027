"""Transforms for any kind of data. Each works in a map, or called directly."""

from streamds.transforms.compose import Compose
from streamds.transforms.one_hot import OneHot
from streamds.transforms.type_cast import TypeCast

__all__ = ["Compose", "OneHot", "TypeCast"]
