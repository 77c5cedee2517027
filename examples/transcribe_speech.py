"""Transcribe a folder of speech with Whisper, from padded batches of log-mel spectrograms.

Usage:
    python examples/transcribe_speech.py recordings

The files may be WAV, FLAC, MP3 or Ogg, at any sample rate. Any other is skipped with a warning.
It needs streamds[audio,torch] and transformers, and downloads the model.
"""

import argparse

import torch
import transformers

import streamds as ds
from streamds import audio, transforms

RATE = 16_000
PIECE = 30 * RATE  # Whisper hears exactly 30 seconds at a time.


def pieces(path, sound):
    for start in range(0, len(sound), PIECE):
        yield {"path": path, "second": start // RATE, "data": sound[start : start + PIECE]}


def pipeline(files, n_mels=80, batch_size=8):
    slaney = {"norm": audio.NormType.SLANEY, "mel_scale": audio.MelType.SLANEY}
    log_mel = [
        transforms.PadEnd([PIECE]),
        audio.MelSpectrogram(RATE, n_fft=400, hop_length=160, n_mels=n_mels, **slaney),
        audio.AmplitudeToDB(top_db=80),
        lambda decibels: decibels[:, :-1] / 40 + 1,  # Whisper's 3,000 frames, on its scale.
    ]
    return (
        ds.FileDataset(files, shuffle=False)
        .map(audio.Decode(RATE, mono=True), "data", error_samples_mode=ds.ErrorSamplesMode.SKIP)
        .flat_map(pieces)
        .map(log_mel, "data", "log_mel")
        .batch(batch_size)
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("files", help="a file, a folder or a pattern")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", help='such as "en" (default: the model guesses)')
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(options.model)
    data = pipeline(options.files, model.config.num_mel_bins)
    for batch in data.create_dict_iterator(1, output_numpy=True):
        ids = model.generate(torch.from_numpy(batch["log_mel"]), language=options.language)
        texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
        for path, second, text in zip(batch["path"], batch["second"], texts, strict=True):
            print(f"{path}, from {second} s: {text.strip()}")


if __name__ == "__main__":
    main()
