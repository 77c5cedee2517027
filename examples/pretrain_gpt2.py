"""Pretrain a tiny GPT-2 from raw text, and after a kill carry on with any number of ranks.

Usage:
    torchrun --nproc-per-node 2 examples/pretrain_gpt2.py run     # Kill it at any time.
    torchrun --nproc-per-node 3 examples/pretrain_gpt2.py run

It needs streamds[parquet,text,torch] and transformers, and downloads GPT-2's tokenizer. The folder
gets a made-up corpus, unless it has web/, books/ and wiki/ already.
"""

import argparse
import gzip
import json
import os
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.distributed as dist
import transformers

import streamds as ds
from streamds import text
from streamds.torch import equal_steps

TOKENIZER, LENGTH, BATCH, SAVE_EVERY = "openai-community/gpt2", 32, 4, 5


def pipeline(folder, **shard):
    corpora = [
        ds.JsonLinesDataset(folder / "web", ["text"], **shard),  # gzip
        ds.JsonLinesDataset(folder / "books", ["text"], **shard),  # zstd
        ds.ParquetDataset(folder / "wiki", ["text"], **shard),
    ]
    return (
        ds.mix(corpora, [60, 30, 10], stop="drain")
        .map(text.Tokenize(TOKENIZER, end_of_text=True), "text", "ids")
        .pack(LENGTH, "ids")
        .batch(BATCH)
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path, help="for the corpus and the checkpoint")
    folder = parser.parse_args().folder
    if dist.get_rank() == 0 and not (folder / "wiki").exists():
        make_up_corpus(folder)
    dist.barrier()

    ds.config.set_seed(0)
    torch.manual_seed(0)
    sizes = {"n_positions": LENGTH, "n_embd": 8, "n_layer": 1, "n_head": 2}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    optimizer = torch.optim.AdamW(model.parameters(), 0.02)
    data = pipeline(folder, **ds.this_shard())
    with data.create_dict_iterator(num_epochs=1, device="cpu") as batches:
        step = tokens = 0
        if (folder / "checkpoint.pt").exists():
            saved = torch.load(folder / "checkpoint.pt", weights_only=True)
            model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
            batches.load_state_dict(saved["data"])  # The list of every old rank's state.
            step, tokens = saved["step"], saved["tokens"]
        network = torch.nn.parallel.DistributedDataParallel(model)
        for batch in equal_steps(batches):
            loss = train(network, optimizer, batch)
            dist.all_reduce(count := batch["segment_ids"].count_nonzero())
            step, tokens = step + 1, tokens + int(count)
            if step % SAVE_EVERY == 0:
                save(folder, model, optimizer, batches, step=step, tokens=tokens)
                if dist.get_rank() == 0:
                    print(json.dumps({"step": step, "tokens": tokens, "loss": loss}), flush=True)


def train(network, optimizer, batch):
    # A segment's first token follows nothing, and padding has the position 0 too.
    ids, positions = batch["ids"].long(), batch["positions"].long()
    labels = ids.masked_fill(positions == 0, -100)
    loss = network(ids, position_ids=positions, labels=labels, use_cache=False).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def save(folder, model, optimizer, batches, **counts):
    states = [None] * dist.get_world_size()
    dist.all_gather_object(states, batches.state_dict())
    if dist.get_rank() == 0:
        saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "data": states}
        torch.save(saved | counts, folder / "checkpoint.tmp")
        os.replace(folder / "checkpoint.tmp", folder / "checkpoint.pt")  # Whole or not at all.


def make_up_corpus(folder):
    chance = random.Random(0)

    def documents(count, animal):
        sentence = f"The {animal} saw {{}} birds."
        return [
            {"text": " ".join(sentence.format(chance.randrange(99)) for _ in range(size))}
            for size in chance.choices(range(1, 9), k=count)
        ]

    def lines(rows):
        return "".join(json.dumps(row) + "\n" for row in rows).encode()

    for name in "web", "books", "wiki":
        (folder / name).mkdir(parents=True)
    for file in range(6):
        (folder / f"web/{file}.jsonl.gz").write_bytes(gzip.compress(lines(documents(50, "cat"))))
    for file in range(2):
        packed = pa.compress(lines(documents(75, "dog")), "zstd", asbytes=True)
        (folder / f"books/{file}.jsonl.zst").write_bytes(packed)
    pq.write_table(pa.Table.from_pylist(documents(50, "fox")), folder / "wiki/0.parquet")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    try:
        main()
    finally:
        dist.destroy_process_group()
