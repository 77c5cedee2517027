"""Fine-tune a language model on chats, with a loss on the assistant's turns alone.

Usage:
    python examples/finetune_on_chats.py chats.jsonl

Each line is like {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", ...}]}.
It needs streamds[torch] and transformers, and downloads the model.
"""

import argparse

import torch
import transformers

import streamds as ds

NO_LOSS = -100  # The label that torch's cross entropy ignores.


def pipeline(files, tokenizer, max_tokens):
    def encode(row):
        ids, labels = [], []
        for message in row["messages"]:
            ids += (role := tokenizer.encode(f"{message['role']}:"))
            ids += (said := [*tokenizer.encode(f" {message['content']}"), tokenizer.eos_token_id])
            labels += [NO_LOSS] * len(role)
            labels += said if message["role"] == "assistant" else [NO_LOSS] * len(said)
        return {"input_ids": ids, "labels": labels}

    return (
        ds.JsonLinesDataset(files, ["messages"], as_is=True)
        .map_rows(encode)
        .filter(lambda ids: len(ids) <= min(max_tokens, tokenizer.model_max_length), "input_ids")
        .batch_by_tokens(
            max_tokens,
            "input_ids",
            pad_info={"input_ids": (None, tokenizer.eos_token_id), "labels": (None, NO_LOSS)},
            mask_columns={"input_ids": "attention_mask"},
        )
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("files", help="a file, a folder or a pattern")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--max-tokens", type=int, default=1024, help="in a batch, with its padding")
    options = parser.parse_args()

    ds.config.set_seed(0)
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    data = pipeline(options.files, tokenizer, options.max_tokens)
    with data.create_dict_iterator(options.epochs, device="cpu") as batches:
        for epoch in range(options.epochs):
            losses = []
            for batch in batches:
                loss = model(**batch).loss
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
            print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")


if __name__ == "__main__":
    main()
