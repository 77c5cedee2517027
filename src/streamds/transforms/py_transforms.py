"""The Python transforms of MindSpore 1.x. All but `OneHotOp` are in `streamds.transforms` too."""

from typing import TYPE_CHECKING

from streamds.core.absent import explain_absence
from streamds.transforms.compose import Compose
from streamds.transforms.one_hot import OneHotOp
from streamds.transforms.random_steps import RandomApply, RandomChoice, RandomOrder

__all__ = ["Compose", "OneHotOp", "RandomApply", "RandomChoice", "RandomOrder"]

if not TYPE_CHECKING:
    __getattr__ = explain_absence(__name__, "not_random")
