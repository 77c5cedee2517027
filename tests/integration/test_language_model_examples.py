"""The examples that pretrain and fine-tune, with real tokenizers and real ranks."""

import contextlib
import json
import runpy
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.integration.ranks import launch, on_loopback, torchrun  # noqa: F401

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

EXAMPLES = Path(__file__).parents[2] / "examples"
PRETRAIN, FINETUNE = EXAMPLES / "pretrain_gpt2.py", EXAMPLES / "finetune_on_chats.py"
pytestmark = pytest.mark.timeout(900)  # Each rank imports transformers, slowly on busy cores.


def killed_after_a_checkpoint(ranks, folder):
    with psutil.Popen([*torchrun(ranks), PRETRAIN, folder], stdout=subprocess.PIPE) as run:
        try:
            return next(json.loads(line) for line in run.stdout if line.startswith(b"{"))
        finally:
            family = [run, *run.children(recursive=True)]
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            run.stdout.read()  # It ends when every rank has.


def tokens_left(folder, states=None):
    data = runpy.run_path(str(PRETRAIN))["pipeline"](folder, num_shards=1, shard_id=0)
    with data.create_dict_iterator(1, output_numpy=True) as batches:
        if states is not None:
            batches.load_state_dict(states)
        return sum(int((batch["segment_ids"] > 0).sum()) for batch in batches)


def test_pretraining_is_killed_on_two_ranks_and_carries_on_with_one_and_then_three(tmp_path):
    def check(ranks, step_before):
        saved = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
        assert len(saved["data"]) == ranks and saved["step"] > step_before
        assert saved["tokens"] + tokens_left(tmp_path, saved["data"]) == tokens_left(tmp_path)
        return saved["step"]

    first = killed_after_a_checkpoint(2, tmp_path)
    step = check(2, 0)
    killed_after_a_checkpoint(1, tmp_path)
    step = check(1, step)
    last = launch(3, PRETRAIN, tmp_path)[-1]
    check(3, step)
    assert last["tokens"] > 0.8 * tokens_left(tmp_path) and last["loss"] < first["loss"] - 2


def test_fine_tuning_learns_from_the_assistants_turns_alone(tmp_path, monkeypatch, capsys):
    chats = [
        [{"role": "user", "content": "Why" + "?" * n}, {"role": "assistant", "content": "Because."}]
        for n in range(4)
    ]
    path = tmp_path / "chats.jsonl"
    path.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    example = runpy.run_path(str(FINETUNE))
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    (batch,) = example["pipeline"](path, tokenizer, 64).create_dict_iterator(1, output_numpy=True)
    learned = [tokenizer.decode(labels[labels >= 0]) for labels in batch["labels"]]
    assert learned == [" Because.<|endoftext|>"] * 4

    monkeypatch.setattr("sys.argv", ["finetune", str(path)])
    example["main"]()
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(losses) == 3 and losses[-1] < losses[0]
