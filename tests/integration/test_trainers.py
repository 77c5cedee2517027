"""Real trainers checkpoint and resume on the DataLoader, with the code that docs/torch.md gives."""

import functools
import os
import re
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.integration.torch_datasets import quiet_forks, seed_everything, torch

accelerate = pytest.importorskip("accelerate")
lightning = pytest.importorskip("lightning")
strategies = lightning.pytorch.strategies
transformers = pytest.importorskip("transformers")
DataLoader = pytest.importorskip("streamds.torch").DataLoader

pytestmark = [quiet_forks, pytest.mark.filterwarnings("ignore:::lightning")]
PAGE = Path(__file__).parents[2] / "docs/torch.md"
STEPS = 4  # In an epoch.
EPOCHS = 3


@pytest.fixture(scope="module")
def manual():
    """What the page's code defines."""
    names = {"__name__": __name__}
    for block in re.findall(r"^```py\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL):
        exec(compile(block, PAGE.name, "exec"), names)
    yield SimpleNamespace(**names)
    names.clear()


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """torch's threads spin, which is slow on busy cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


async def test_the_manuals_code_runs(manual):
    assert await manual.count_samples() == 12


class Noisy(torch.utils.data.Dataset):
    """Each sample has a random draw, and says whether one of our workers made it."""

    def __init__(self, length=2 * STEPS):
        self.length, self.script = length, os.getpid()

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        # torch's workers are the script's children, and ours are the template's.
        is_ours = psutil.Process(os.getppid()).ppid() == self.script
        return {"index": index, "x": torch.rand(3) + index / 8, "is_ours": is_ours}


def new_loader(dataset=None, **options):
    options = {"num_workers": 2, "multiprocessing_context": "fork"} | options
    return DataLoader(dataset or Noisy(), batch_size=2, shuffle=True, **options)


def new_network():
    return torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))


def new_optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def samples_of(batch):
    assert batch["is_ours"].all()
    return batch["index"].tolist(), batch["x"].tolist()


def outcome(seen, model):
    weights = [each.tolist() for each in model.parameters() if each.requires_grad]
    return SimpleNamespace(seen=seen, weights=weights)


def assert_carries_on(resumed, unbroken, step):
    assert len(unbroken.seen) == EPOCHS * STEPS
    assert resumed.seen == unbroken.seen[step:]
    assert resumed.weights == unbroken.weights


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network, self.seen = new_network(), []

    def training_step(self, batch):
        self.seen.append(samples_of(batch))
        return (self.network(batch["x"]) - 1).square().mean()

    def configure_optimizers(self):
        return new_optimizer(self)


class OneOfTwoRanks(strategies.SingleDeviceStrategy, strategies.ParallelStrategy):
    """It runs alone, but Lightning adds a DistributedSampler for it, as it does under DDP."""

    is_distributed = True

    def __init__(self, rank):
        strategies.ParallelStrategy.__init__(self, parallel_devices=[torch.device("cpu")])
        self._root_device, self.rank = torch.device("cpu"), rank

    @property
    def distributed_sampler_kwargs(self):
        return {"num_replicas": 2, "rank": self.rank}


class TestLightning:
    def fit(self, loader, callbacks, resume=None, **options):
        seed_everything(0 if resume is None else 1)
        module = Module()
        self.trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=EPOCHS,
            callbacks=callbacks,
            enable_checkpointing=resume is None,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            **options,
        )
        self.trainer.fit(module, loader, ckpt_path=resume)
        return outcome(module.seen, module)

    def saving(self, folder, **options):
        return lightning.pytorch.callbacks.ModelCheckpoint(
            folder, "{step}", save_top_k=-1, **options
        )

    @pytest.mark.parametrize("persistent", [False, True])
    def test_it_resumes_in_the_middle_of_any_epoch(self, manual, persistent, tmp_path):
        loader = functools.partial(new_loader, persistent_workers=persistent)
        callbacks = [self.saving(tmp_path, every_n_train_steps=1), manual.StartEpochAfresh()]
        unbroken = self.fit(loader(), callbacks)
        for step in (1, STEPS + 2):
            resumed = self.fit(loader(), [], tmp_path / f"step={step}.ckpt")
            assert_carries_on(resumed, unbroken, step)

    @pytest.mark.parametrize("when", [{}, {"every_n_train_steps": STEPS}])
    def test_with_the_callback_it_resumes_at_an_epochs_end(self, manual, when, tmp_path):
        callback = manual.StartEpochAfresh()
        unbroken = self.fit(new_loader(), [self.saving(tmp_path, **when), callback])
        resumed = self.fit(new_loader(), [callback], tmp_path / f"step={STEPS}.ckpt")
        assert_carries_on(resumed, unbroken, STEPS)

    def test_it_keeps_our_class_when_it_adds_a_distributed_sampler(self, tmp_path):
        def fit(*arguments):
            loader = new_loader(Noisy(4 * STEPS), device="cpu", snapshot_every_n_steps=5)
            return self.fit(loader, *arguments, strategy=OneOfTwoRanks(0))

        unbroken = fit([self.saving(tmp_path, every_n_train_steps=STEPS + 1)])
        rebuilt = self.trainer.train_dataloader
        assert type(rebuilt) is DataLoader
        assert (rebuilt.device, rebuilt.snapshot_every_n_steps) == ("cpu", 5)
        assert type(rebuilt.sampler) is torch.utils.data.DistributedSampler
        assert_carries_on(fit([], tmp_path / f"step={STEPS + 1}.ckpt"), unbroken, STEPS + 1)

    def test_a_rank_resumes_its_own_share_from_the_first_ranks_checkpoint(self, tmp_path):
        def indices(rank, *arguments):
            found = self.fit(new_loader(Noisy(4 * STEPS)), *arguments, strategy=OneOfTwoRanks(rank))
            return [batch for batch, _ in found.seen]

        indices(0, [self.saving(tmp_path, every_n_train_steps=STEPS + 2)])
        resumed = indices(1, [], tmp_path / f"step={STEPS + 2}.ckpt")
        assert resumed == indices(1, [self.saving(tmp_path / "own")])[STEPS + 2 :]


class Sentences(Noisy):
    def __init__(self, tokenizer):
        super().__init__()
        texts = [f"The number {n} is small." for n in range(self.length)]
        self.tokens = tokenizer(texts, return_tensors="pt")["input_ids"]

    def __getitem__(self, index):
        tokens = self.tokens[index].clone()
        tokens[0] = torch.randint(1000, ())
        return super().__getitem__(index) | {"input_ids": tokens, "labels": tokens}


class SavingAt(transformers.TrainerCallback):
    def __init__(self, steps):
        self.steps = steps

    def on_step_end(self, args, state, control, **kwargs):
        control.should_save = state.global_step in self.steps


class TestHuggingFace:
    NAME = "distilbert/distilgpt2"

    def arguments(self, folder):
        return transformers.TrainingArguments(
            folder,
            num_train_epochs=EPOCHS,
            learning_rate=0.01,
            save_strategy="no",
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
        )

    def test_it_resumes_at_an_epochs_end_and_in_a_later_epoch(self, manual, tmp_path):
        sentences = Sentences(transformers.AutoTokenizer.from_pretrained(self.NAME))

        def train(save_at=(), resume=None):
            seen = []

            class Recording(manual.ResumingTrainer):
                def compute_loss(self, model, inputs, **options):
                    seen.append((samples_of(inputs), inputs["input_ids"].tolist()))
                    inputs = {name: inputs[name] for name in ("input_ids", "labels")}
                    return super().compute_loss(model, inputs, **options)

            model = transformers.AutoModelForCausalLM.from_pretrained(self.NAME)
            model.requires_grad_(False).transformer.ln_f.requires_grad_(True)  # To be quick.
            options = {"loader": new_loader(sentences), "callbacks": [SavingAt(save_at)]}
            trainer = Recording(model, self.arguments(tmp_path), **options)
            trainer.train(resume_from_checkpoint=resume)
            return outcome(seen, model)

        steps = STEPS + 1, 2 * STEPS
        unbroken = train(save_at=steps)
        for step in steps:
            folder = tmp_path / f"checkpoint-{step}"
            assert_carries_on(train(resume=str(folder)), unbroken, step)
            (folder / "model.safetensors").unlink()  # pytest would keep its 330 MB.

    def test_left_alone_it_makes_a_loader_of_accelerates(self, tmp_path):
        rows = Noisy()
        trainer = transformers.Trainer(new_network(), self.arguments(tmp_path), train_dataset=rows)
        assert type(trainer.get_train_dataloader()).__name__ == "DataLoaderShard"
        assert type(trainer.get_resumed_dataloader(new_loader(), 1)) is torch.utils.data.DataLoader


class TestAccelerate:
    def train(self, manual, folder, resume=None):
        seed_everything(0 if resume is None else 1)
        accelerator, network, seen = accelerate.Accelerator(cpu=True), new_network(), []
        loader = new_loader(device=accelerator.device)
        model, optimizer, loader = manual.prepare(
            accelerator, network, new_optimizer(network), loader
        )
        step = resume or 0
        if resume:
            accelerator.load_state(folder / str(resume))
        for _ in range(max(step - 1, 0) // STEPS, EPOCHS):  # From the epoch of the saved step.
            for batch in loader:
                seen.append(samples_of(batch))
                optimizer.zero_grad()
                accelerator.backward((model(batch["x"]) - 1).square().mean())
                optimizer.step()
                step += 1
                if not resume:
                    accelerator.save_state(folder / str(step))
        return outcome(seen, model)

    def test_a_registered_loader_resumes_at_any_step(self, manual, tmp_path):
        unbroken = self.train(manual, tmp_path)
        for step in (1, STEPS, STEPS + 2):
            assert_carries_on(self.train(manual, tmp_path, step), unbroken, step)

    def test_prepare_and_skip_first_batches_give_torchs_workers_and_no_state(self):
        prepared = accelerate.Accelerator(cpu=True).prepare(new_loader())
        for loader in (prepared, accelerate.skip_first_batches(new_loader(), 1)):
            assert not isinstance(loader, DataLoader)
            assert {each for batch in loader for each in batch["is_ours"].tolist()} == {False}
            with pytest.raises(AttributeError):
                loader.state_dict()
