"""The examples that serve a model and that call a server."""

import asyncio
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from aiohttp.test_utils import TestClient, TestServer

ROOT = Path(__file__).parents[2]


async def test_each_caller_gets_the_embedding_of_its_own_text():
    pytest.importorskip("transformers")
    example = runpy.run_path(str(ROOT / "examples/serve_embeddings.py"))
    encoder = example["Encoder"]()
    texts = ["A cat sleeps.", "A kitten is asleep.", "Interest rates rose.", ""] * 8
    app = example["application"](example["service_for"](encoder))
    async with TestClient(TestServer(app)) as client:

        async def ask(body):
            async with client.post("/embed", json=body) as response:
                return response.status, await response.json()

        bodies = [{"text": "\ud800"}, {"text": 3}, *({"text": text} for text in texts)]
        unencodable, wrong, *answers = await asyncio.gather(*map(ask, bodies))
    assert (unencodable[0], wrong[0]) == (422, 400)
    vectors = np.array([answer["embedding"] for _, answer in answers])
    np.testing.assert_allclose(vectors, encoder({"text": texts})["embedding"], atol=1e-4)
    assert vectors[0] @ vectors[1] > 0.5 > vectors[0] @ vectors[2]


def test_a_job_that_is_killed_ends_with_each_row_once():
    command = [sys.executable, ROOT / "benchmarks/write_kills.py", "--count=1000", "--kills=4"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "kills, and each row once" in printed and not printed.endswith("[]\n")
