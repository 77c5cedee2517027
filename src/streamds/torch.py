"""torch's DataLoader on the streamds engine. It needs the extra ``streamds[torch]``."""

from streamds.core.lazy import extra

extra("torch", "torch", "streamds.torch")

from streamds.compat.torch_loader.loader import DataLoader  # noqa: E402

__all__ = ["DataLoader"]
