"""Train on torch's DataLoader with one import changed, stop in an epoch, and resume exactly.

python examples/resume_dataloader.py
"""

import tempfile
from pathlib import Path

import torch

from streamds.torch import DataLoader  # In place of torch.utils.data's.


class NoisyLine(torch.utils.data.Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        x = torch.tensor([index / 64])
        return x, 3 * x + torch.randn(1) / 10


def train(checkpoint: Path, stop_at=None):
    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    loader = DataLoader(NoisyLine(), batch_size=8, shuffle=True, num_workers=2)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    saved = torch.load(checkpoint) if checkpoint.exists() else {"epoch": 0, "step": 0, "states": {}}
    for name, state in saved["states"].items():
        parts[name].load_state_dict(state)

    step = saved["step"]
    for epoch in range(saved["epoch"], 3):
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            step += 1
            if step == stop_at:
                states = {name: part.state_dict() for name, part in parts.items()}
                torch.save({"epoch": epoch, "step": step, "states": states}, checkpoint)
                return model.weight.item()
    return model.weight.item()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, "checkpoint.pt")
        print("unbroken:", train(checkpoint))
        print("stopped:", train(checkpoint, stop_at=11))
        print("resumed:", train(checkpoint))
