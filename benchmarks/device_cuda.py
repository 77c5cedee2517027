"""Training steps per second on a GPU: streamds against DataLoader(pin_memory=True).

Both read the same shuffled uint8 images from memory. Batches that are on the GPU from the start
show the most that any loader could reach. Two more rows also normalize and transpose, on the host
or offloaded. Without a GPU it says so and stops.
"""

import argparse
import importlib.util
import itertools
import time

import numpy as np

import streamds as ds

BATCH = 128
CLASSES = 100


def contenders(torch, images, labels, device):
    """For each, a function that gives one epoch."""
    data = ds.NumpySlicesDataset({"image": images, "label": labels}).batch(BATCH)
    rows = data.create_tuple_iterator(device=device)
    yield "streamds", lambda: rows

    pixels = ds.NumpySlicesDataset({"image": images.reshape(-1, 224, 224, 3), "label": labels})
    steps = [ds.vision.Normalize([124, 116, 104], [58, 57, 57]), ds.vision.HWC2CHW()]
    for name, offload in [("normalized on the host", False), ("normalized, offloaded", True)]:
        normalized = pixels.map(steps, offload=offload).batch(BATCH)
        with normalized.create_tuple_iterator(device=device) as batches:
            yield name, lambda batches=batches: batches

    tensors = torch.utils.data.TensorDataset(torch.from_numpy(images), torch.from_numpy(labels))
    for workers in (0, 4):
        loader = torch.utils.data.DataLoader(
            tensors,
            BATCH,
            shuffle=True,
            num_workers=workers,
            pin_memory=device == "cuda",
            persistent_workers=workers > 0,
        )

        def epoch(loader=loader):
            return ([each.to(device, non_blocking=True) for each in batch] for batch in loader)

        yield f"DataLoader, {workers} workers", epoch

    resident = [each.to(device) for each in tensors[:BATCH]]
    yield "on the device already", lambda: itertools.repeat(resident, len(data))


def compare(torch, device, steps):
    nn, random = torch.nn, np.random.default_rng(0)
    images = random.integers(0, 256, (steps * BATCH, 3, 224, 224), np.uint8)
    labels = random.integers(0, CLASSES, len(images))
    layers = [nn.Conv2d(3, 64, 8, 8), nn.ReLU(), nn.Conv2d(64, 128, 3), nn.AdaptiveAvgPool2d(1)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128, CLASSES)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def steps_per_second(batches):
        began = time.perf_counter()
        for image, label in batches():
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(image / 255), label)
            loss.backward()
            optimizer.step()
        loss.item()  # Waits for the device.
        return steps / (time.perf_counter() - began)

    rates = {}
    for name, epoch in contenders(torch, images, labels, device):
        # The first epoch is the warm-up.
        rates[name] = max([steps_per_second(epoch) for _ in range(4)][1:])
        print(f"{name:<24}{rates[name]:>8.1f} steps/s{rates[name] / rates['streamds']:>7.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100, help="steps in an epoch")
    steps = parser.parse_args().steps
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch is None or not torch.cuda.is_available():
        print("Skipped: this needs torch and a CUDA GPU.")
        return
    print(torch.cuda.get_device_name())
    compare(torch, "cuda", steps)


if __name__ == "__main__":
    main()
