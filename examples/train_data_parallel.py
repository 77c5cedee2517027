"""Train on several ranks, stop at any step, and carry on with any number of ranks.

Usage:
    torchrun --nproc-per-node 2 examples/train_data_parallel.py run.pt --stop-after 10
    python examples/train_data_parallel.py run.pt
"""

import argparse
import json
import os
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

import streamds as ds

ROWS, GLOBAL_BATCH, EPOCHS, SAVE_EVERY = 384, 24, 2, 4


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("checkpoint", type=Path, help="resumed from, if it exists")
    parser.add_argument("--stop-after", type=int, metavar="STEP")
    options = parser.parse_args()

    shard = ds.this_shard()
    if GLOBAL_BATCH % shard["num_shards"]:
        parser.error(f"the number of ranks must divide {GLOBAL_BATCH}")
    if shard["num_shards"] > 1:
        dist.init_process_group("gloo")
    ds.config.set_seed(0)
    torch.manual_seed(0)

    # Every rank gets equally many batches, so none is left alone in an all-reduce.
    data = ds.NumpySlicesDataset(points(ROWS, seed=0), **shard)
    data = data.batch(GLOBAL_BATCH // shard["num_shards"])
    model = nn.Linear(8, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.2, momentum=0.9)
    with data.create_tuple_iterator(num_epochs=EPOCHS, device="cpu") as batches:
        parts = {"model": model, "optimizer": optimizer, "data": batches}
        epoch, step = load(options.checkpoint, parts)
        network = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
        while epoch < EPOCHS:
            for ids, features, labels in batches:
                loss = nn.functional.cross_entropy(network(features), labels)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                step += 1
                log(epoch=epoch, step=step, rank=shard["shard_id"], rows=ids.tolist())
                # The ranks are in step, so the first one's state speaks for all.
                if shard["shard_id"] == 0 and (
                    step % SAVE_EVERY == 0 or step == options.stop_after
                ):
                    save(options.checkpoint, parts, epoch, step)
                if step == options.stop_after:
                    return
            epoch += 1
    evaluate(model, shard)


def points(count, seed):
    features = np.random.default_rng(seed).normal(size=(count, 8)).astype(np.float32)
    return {"id": np.arange(count), "x": features, "y": (features.sum(1) > 0).astype(np.int64)}


def save(path, parts, epoch, step):
    state = {name: part.state_dict() for name, part in parts.items()} | {"at": (epoch, step)}
    draft = path.with_name(path.name + ".tmp")
    with open(draft, "wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)  # A crash leaves the old checkpoint whole.


def load(path, parts):
    if not path.exists():
        return 0, 0
    state = torch.load(path, weights_only=True)  # Tensors and plain data, and never code.
    for name, part in parts.items():
        part.load_state_dict(state[name])
    return state["at"]


@torch.no_grad()
def evaluate(model, shard):
    # Each row once. The ranks' step counts may then differ, so they meet only after the loop.
    sampler = ds.DistributedSampler(**shard, shuffle=False, offset=0)
    data = ds.NumpySlicesDataset(points(101, seed=1), sampler=sampler).batch(25)
    totals = torch.zeros(2)
    for _, features, labels in data.create_tuple_iterator(num_epochs=1, device="cpu"):
        totals += torch.tensor([(model(features).argmax(1) == labels).sum(), len(labels)])
    if dist.is_initialized():
        dist.all_reduce(totals)
    if shard["shard_id"] == 0:
        right, count = totals.tolist()
        log(evaluated=int(count), accuracy=right / count, weights=float(model.weight.norm()))


def log(**values):
    sys.stdout.write(json.dumps(values) + "\n")  # One write, so that ranks' lines stay whole.
    sys.stdout.flush()


if __name__ == "__main__":
    try:
        main()
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()
