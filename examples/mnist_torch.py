"""Train a torch network on MNIST, with each batch already on the device.

Usage: python examples/mnist_torch.py FOLDER
"""

import sys

import torch
from mnist_digits import training_and_held_out
from torch import nn

import streamds as ds

LOOPS, STEPS = 4, 400

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 256), nn.ReLU(), nn.Linear(256, 10))
model.to(device)
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, LOOPS * STEPS)


def train_step(images, labels):
    loss = nn.functional.cross_entropy(model(images / 255), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    return loss.detach()


training, held_out = training_and_held_out(sys.argv[1])
with ds.DatasetHelper(training, sink_size=STEPS, epoch_num=LOOPS, device=device) as helper:
    step = ds.connect_network_with_dataset(train_step, helper)
    for loop in range(LOOPS):
        print(f"loop {loop}: loss {sum(step() for _ in helper) / STEPS:.3f}")

with torch.no_grad():
    batches = held_out.create_tuple_iterator(num_epochs=1, device=device)
    right = torch.cat([model(images / 255).argmax(1) == labels for images, labels in batches])
print(f"accuracy on {len(right)} held-out digits: {right.float().mean():.2%}")
