"""The example that transcribes, with Whisper and with speech that espeak-ng makes."""

import io
import runpy
import shutil
import subprocess
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

transformers = pytest.importorskip("transformers")

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "transcribe_speech.py")


def speak(words):
    """A WAV file as it is written to a pipe, with no length in its header."""
    return subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", words])


def test_the_features_are_those_that_whisper_was_trained_on(tmp_path):
    sound = np.random.default_rng(0).normal(0, 0.1, 35 * 16000).astype(np.float32)
    soundfile.write(tmp_path / "long.wav", sound, 16000, "FLOAT")
    data = runpy.run_path(EXAMPLE)["pipeline"](tmp_path)
    (batch,) = data.create_dict_iterator(1, output_numpy=True)
    extract = transformers.WhisperFeatureExtractor()
    expected = extract(np.split(sound, [30 * 16000]), sampling_rate=16000, return_tensors="np")
    assert batch["second"].tolist() == [0, 30]
    np.testing.assert_allclose(batch["log_mel"], expected["input_features"], atol=1e-3)


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")
def test_each_format_is_transcribed_and_a_damaged_file_is_named(tmp_path, monkeypatch, capsys):
    said = {
        "a.wav": "Thank you very much",
        "b.flac": "This is a good day",
        "c.mp3": "What is your name",
        "d.ogg": "One of the best in the world",
    }
    (tmp_path / "a.wav").write_bytes(speak(said["a.wav"]))
    for name, rate in (("b.flac", 16000), ("c.mp3", 44100), ("d.ogg", 48000)):
        sound = soxr.resample(*soundfile.read(io.BytesIO(speak(said[name]))), rate)
        soundfile.write(tmp_path / name, np.stack([sound, sound / 2], axis=1), rate)
    (tmp_path / "cut.flac").write_bytes((tmp_path / "b.flac").read_bytes()[:9000])

    monkeypatch.setattr("sys.argv", ["transcribe", str(tmp_path), "--language", "en"])
    with pytest.warns(Warning, match="cut.flac"):
        runpy.run_path(EXAMPLE, run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    for line, (name, words) in zip(lines, said.items(), strict=True):
        path, heard = line.split(", from 0 s: ")
        # So small a model may mishear a word of so mechanical a voice.
        assert path == str(tmp_path / name) and SequenceMatcher(None, heard, words).ratio() > 0.8
