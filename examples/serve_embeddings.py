"""Serve a sentence encoder over HTTP, with requests that arrive together sharing a batch.

pip install ".[http,torch]" transformers
python examples/serve_embeddings.py --port 8000
curl -d '{"text": "Hello"}' http://127.0.0.1:8000/embed
"""

import argparse

import torch
from aiohttp import web
from transformers import AutoModel, AutoTokenizer

import streamds as ds

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_SIZE = 16
BATCH_TIMEOUT = 0.005


class Encoder:
    def __init__(self, name=MODEL):
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModel.from_pretrained(name).eval()

    @torch.inference_mode()
    def __call__(self, batch):
        tokens = self.tokenizer(batch["text"], padding=True, truncation=True, return_tensors="pt")
        states = self.model(**tokens).last_hidden_state
        sums = (states * tokens["attention_mask"].unsqueeze(-1)).sum(1)
        return {"embedding": torch.nn.functional.normalize(sums).numpy()}


def service_for(encoder):
    # One call at a time, since torch uses every core by itself.
    return ds.Service(
        lambda requests: requests.map_rows(
            encoder, batch_size=BATCH_SIZE, batch_timeout=BATCH_TIMEOUT, num_parallel_workers=1
        )
    )


def application(service):
    async def embed(request):
        try:
            text = (await request.json())["text"]
        except (ValueError, KeyError, TypeError):
            text = None
        if not isinstance(text, str):
            return web.json_response({"error": 'send {"text": "..."}'}, status=400)
        try:
            answer = await service({"text": text})
        except ds.PipelineError as error:
            return web.json_response({"error": str(error.__cause__)}, status=422)
        return web.json_response({"embedding": answer["embedding"].tolist()})

    async def lifetime(_):
        async with service:
            yield

    app = web.Application()
    app.cleanup_ctx.append(lifetime)
    app.router.add_post("/embed", embed)
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--model", default=MODEL, help="a hub name or a folder")
    options = parser.parse_args()
    app = application(service_for(Encoder(options.model)))
    web.run_app(app, host="127.0.0.1", port=options.port)
