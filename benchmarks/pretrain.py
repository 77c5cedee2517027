"""Raw text to batches for a language model, against Hugging Face's streaming and a hand loop.

Two corpora of gzipped JSON Lines are mixed 3 to 1, encoded with GPT-2's tokenizer, packed to 1,024
tokens and batched by 8. Every contender calls the same tokenizer's quickest method, on all cores.
With --resume it shows instead what restoring a state costs, early and late in a large corpus.

Run it with a Python that has datasets and tokenizers, such as .venv-all/bin/python, which
`make test-all` creates. It downloads the tokenizer from the Hugging Face Hub.
"""

import argparse
import gzip
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import streamds as ds

MODEL, END = "openai-community/gpt2", 50256
LENGTH, BATCH, WEIGHTS = 1024, 8, [3, 1]
MEDIAN_WORDS = [300, 600]  # Web pages, and longer articles.
TEXTS_A_CALL = 1000
RESUME_FILES = 64


def load_tokenizer():
    """It, and its quickest way from texts to encodings."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_pretrained(MODEL)
    if hasattr(tokenizer, "compile"):
        return (compiled := tokenizer.compile()), compiled.encode_batch
    return tokenizer, tokenizer.encode_batch_fast


def documents(tokenizer, count, median_words, seed):
    """Words by Zipf's law, of which the rare take several tokens, in texts of log-normal length."""
    random = np.random.default_rng(seed)
    tokens = [tokenizer.decode([number]) for number in range(256, END)]  # The common come first.
    words = [token for token in tokens if token[0] == " " and token[1:].isalpha()]
    endings = [token for token in tokens if token.isalpha() and token.islower()]
    rare = zip(random.choice(words, 200_000), random.choice(endings, 200_000), strict=True)
    words = np.array([*words, *map("".join, rare)], object)
    shares = np.cumsum(1 / np.arange(3, len(words) + 3))
    marks = np.array(["", ",", ".", ".\n\n", "\u2019s", " 2019"], object)
    for size in random.lognormal(np.log(median_words), 1, count).astype(int) + 5:
        picked = words[np.searchsorted(shares, random.random(size) * shares[-1])]
        after = random.choice(marks, size, p=[0.87, 0.06, 0.04, 0.015, 0.005, 0.01])
        yield "".join(picked + after).lstrip()


def gzipped(texts):
    lines = (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    return gzip.compress("".join(lines).encode(), 6)


def streamds_batches(corpora, step, shuffle=False):
    parts = [ds.JsonLinesDataset(files, shuffle=shuffle) for files in corpora]
    return ds.mix(parts, WEIGHTS).map(step, "text", "ids").pack(LENGTH, "ids").batch(BATCH)


def with_streamds(corpora):
    data = streamds_batches(corpora, ds.text.Tokenize(MODEL, end_of_text=True))
    return lambda: (
        row["ids"] for row in data.create_dict_iterator(num_epochs=1, output_numpy=True)
    )


def joined(encodings):
    ids = itertools.chain.from_iterable((*each.ids, END) for each in encodings)
    return np.fromiter(ids, np.int32)


def whole_rows(tokens, size):
    """As many rows of that size as there are, and the rest."""
    stop = len(tokens) - len(tokens) % size
    return tokens[:stop].reshape(-1, size), tokens[stop:]


def with_hugging_face(corpora, encode):
    import datasets

    datasets.disable_progress_bars()
    parts = [
        datasets.load_dataset("json", data_files=files, split="train", streaming=True)
        for files in corpora
    ]
    mixed = datasets.interleave_datasets(parts, [w / sum(WEIGHTS) for w in WEIGHTS], seed=0)

    def epoch():
        rest = np.empty(0, np.int32)

        def packed(rows):  # Unlike the recipe in its guides, it drops no tokens between calls.
            nonlocal rest
            ids, rest = whole_rows(np.concatenate([rest, joined(encode(rows["text"]))]), LENGTH)
            return {"ids": ids}

        data = mixed.map(packed, batched=True, batch_size=TEXTS_A_CALL, remove_columns=["text"])
        return (np.stack(batch["ids"]) for batch in data.iter(BATCH))

    return epoch


def with_a_loop(corpora, encode):
    def read(files):
        for path in files:
            with gzip.open(path) as file:
                yield from (json.loads(line)["text"] for line in file)

    def epoch():
        readers = zip(map(read, corpora), WEIGHTS, strict=True)
        turns = [reader for reader, weight in readers for _ in range(weight)]
        texts = itertools.chain.from_iterable(zip(*turns, strict=False))
        rest = np.empty(0, np.int32)
        while some := list(itertools.islice(texts, TEXTS_A_CALL)):
            batches, rest = whole_rows(np.concatenate([rest, joined(encode(some))]), BATCH * LENGTH)
            yield from batches.reshape(-1, BATCH, LENGTH)

    return epoch


def check(name, batches, wanted):
    """Each corpus' documents must come whole and in order, until one of them runs out."""
    if any(each.shape != (BATCH, LENGTH) or each.dtype != np.int32 for each in batches[:-1]):
        sys.exit(f"{name} gives batches of another shape or type")
    tokens, seen = np.concatenate(batches).ravel(), [0] * len(wanted)
    for ids in np.split(tokens, np.flatnonzero(tokens == END) + 1)[:-1]:
        due = [each[at : at + 1] for each, at in zip(wanted, seen, strict=True)]
        if [ids[:-1].tolist()] not in due:
            sys.exit(f"{name} gives wrong tokens after {sum(seen)} documents")
        seen[due.index([ids[:-1].tolist()])] += 1
    shares = [count / len(each) for count, each in zip(seen, wanted, strict=True)]
    if max(shares) < 0.9 or min(shares) < 0.7:  # Hugging Face draws each row's corpus at random.
        sys.exit(f"{name} gives only {seen} documents of the corpora")


def speed(folder, count, turns):
    tokenizer, encode = load_tokenizer()
    corpora, wanted = [], []
    for part, (weight, median) in enumerate(zip(WEIGHTS, MEDIAN_WORDS, strict=True)):
        texts = list(documents(tokenizer, count * weight // sum(WEIGHTS), median, part))
        half, files = len(texts) // 2, [folder / f"{part}-{n}.jsonl.gz" for n in range(2)]
        for path, some in zip(files, [texts[:half], texts[half:]], strict=True):
            path.write_bytes(gzipped(some))
        corpora.append(list(map(str, files)))
        wanted.append([each.ids for each in encode(texts)])
    contenders = {
        "streamds": with_streamds(corpora),
        "Hugging Face streaming": with_hugging_face(corpora, encode),
        "Hand-written loop": with_a_loop(corpora, encode),
    }
    rates, costs = {name: [] for name in contenders}, {name: [] for name in contenders}
    for turn in range(turns + 1):  # The first is a warm-up.
        for name in sorted(contenders, reverse=turn % 2):
            # Tokenize turns off the library's own threads, which the others need.
            os.environ["TOKENIZERS_PARALLELISM"] = str(name != "streamds").lower()
            began, cpu = time.perf_counter(), time.process_time()
            batches = list(contenders[name]())
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
            check(name, batches, wanted)
            rows = sum(map(len, batches))
            rates[name] += [rows / seconds] * bool(turn)
            costs[name] += [1000 * cpu / rows] * bool(turn)
    print(f"tokenizers {sys.modules['tokenizers'].__version__}\n")
    print("| Loader | Rows/s | CPU, ms a row | streamds over it | Range |\n|---|--:|--:|--:|--:|")
    for name in contenders:
        ratios = [a / b for a, b in zip(rates["streamds"], rates[name], strict=True)]
        rate, cost, ratio = map(statistics.median, (rates[name], costs[name], ratios))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {rate:,.0f} | {cost:.2f} | {ratio:.2f} | {spread} |")


def stand_in(text):
    """About as many tokens as GPT-2 gives, at almost no cost: one for every four bytes."""
    data = text.item().encode()
    return np.frombuffer(data, np.int32, len(data) // 4)


def resumable(folder):
    ds.config.set_seed(0)
    corpora = [sorted(map(str, folder.glob(f"{part}-*.gz"))) for part in range(len(WEIGHTS))]
    data = streamds_batches(corpora, stand_in, shuffle=True)
    return data.create_dict_iterator(num_epochs=1, output_numpy=True)


def restore(state):
    """In a process of its own: the seconds to the first batch, its sum, and the peak memory."""
    iterator, saved = resumable(state.parent), json.loads(state.read_text())
    began = time.perf_counter()
    iterator.load_state_dict(saved)
    total = int(next(iterator)["ids"].sum())
    seconds = time.perf_counter() - began
    for _ in itertools.islice(iterator, 500):
        pass
    # Not getrusage, whose peak includes that of the parent.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps([seconds, total, int(peak) / 1024]))


def resume(folder, megabytes, turns):
    # A gzip file may have many members, so one compressed block is written again and again.
    texts = list(documents(load_tokenizer()[0], 100, MEDIAN_WORDS[0], 0))
    block, tokens = gzipped(texts), sum(len(text.encode()) // 4 for text in texts)
    repeats = max(round(megabytes * 1e6 / RESUME_FILES / (4 * tokens)), 1)
    for number in range(RESUME_FILES):
        part = int(number % sum(WEIGHTS) >= WEIGHTS[0])
        (folder / f"{part}-{number:02}.jsonl.gz").write_bytes(block * repeats)
    tokens *= repeats * RESUME_FILES
    print(f"{4 * tokens / 1e6:,.0f} MB of text in {RESUME_FILES} shuffled, gzipped files.")
    print("A stand-in for the tokenizer makes a token of every four bytes.\n")

    stops = {int(share * tokens / (BATCH * LENGTH)): share for share in (0.1, 0.9)}
    states, next_sums, iterator = {}, {}, resumable(folder)
    for done, batch in enumerate(itertools.islice(iterator, max(stops) + 1)):
        if done in stops:
            next_sums[stops[done]] = int(batch["ids"].sum())
        if share := stops.get(done + 1):
            states[share] = folder / f"{share}.json"
            states[share].write_text(json.dumps(iterator.state_dict()))
    del iterator
    found = {share: [] for share in states}
    for _, share in itertools.product(range(turns), states):
        answer = subprocess.check_output([sys.executable, __file__, "--restore", states[share]])
        seconds, total, peak = json.loads(answer)
        if total != next_sums[share]:
            sys.exit(f"the first batch after restoring at {share:.0%} is wrong")
        found[share].append((seconds, peak))
    print("| Restored at | First batch, s | State, kB | Peak MB |\n|--:|--:|--:|--:|")
    for share, runs in found.items():
        seconds, peak = map(statistics.median, zip(*runs, strict=True))
        size = states[share].stat().st_size / 1000
        print(f"| {share:.0%} | {seconds:.2f} | {size:,.1f} | {peak:,.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=2400, help="in all (default: 2400)")
    parser.add_argument("--turns", type=int, default=5, help="runs of each (default: 5)")
    parser.add_argument("--resume", action="store_true", help="measure restoring a state")
    parser.add_argument("--megabytes", type=int, default=1000, help="of text, for --resume")
    parser.add_argument("--restore", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.restore:
        return restore(options.restore)
    with tempfile.TemporaryDirectory() as scratch:
        if options.resume:
            return resume(Path(scratch), options.megabytes, options.turns)
        return speed(Path(scratch), options.documents, options.turns)


if __name__ == "__main__":
    main()
