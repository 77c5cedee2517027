"""Fetch rows from a slow service, many at a time, and batch them without blocking the loop."""

import asyncio

import numpy as np

import streamds as ds


async def keys():
    for key in range(1000):
        yield key


async def fetch(key):
    await asyncio.sleep(0.05)  # Stands for a request.
    return key, np.full(4, key, np.float32)


async def main():
    data = ds.GeneratorDataset(keys, "key")
    data = data.map(fetch, "key", ["key", "features"], num_parallel_workers=200).batch(100)
    async with data.create_dict_iterator(num_epochs=1, output_numpy=True) as batches:
        async for batch in batches:
            print(f"keys from {batch['key'][0]}: mean {batch['features'].mean()}")


asyncio.run(main())
