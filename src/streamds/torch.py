"""torch's DataLoader on our engine, and equal steps. It needs the extra ``streamds[torch]``."""

from streamds.core.lazy import extra

extra("torch", "torch", "streamds.torch")

from streamds.compat.equal_steps import equal_steps  # noqa: E402
from streamds.compat.torch_loader.loader import DataLoader  # noqa: E402

__all__ = ["DataLoader", "equal_steps"]
