"""Unmodified programs from PyPI under `miai exec`. scripts/test-applications installs them, and runs this file.

Each answer is held to the same program's on the ONNX Runtime that it came with, and to what is plainly true.
"""

import json
import os
import re
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
from support import SOURCE, miai

HERE = Path(__file__).parent
INSTALLED = SOURCE / "build/applications"
SCORE_TOLERANCE = 1e-4  # for probabilities
RATE = 16000

pytestmark = pytest.mark.parametrize(
    "backend", ["cpu", pytest.param("opencl", marks=[pytest.mark.pocl, pytest.mark.full])]
)


@pytest.fixture
def run_both_ways(backend, tmp_path):
    """Gives a program's answer on miai and its usual one, once miai has shown that it ran that many models."""

    def run(environment, program, *arguments, model_count=1):
        command = [INSTALLED / environment / "bin/python3", HERE / program, *arguments]
        assert command[0].exists(), "run scripts/test-applications, which installs the programs"
        usual = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        done = miai("exec", "--backend", backend, "--record", tmp_path / "record", "--", *command)
        assert re.findall(r" runs on (\w+)", done.stderr) == [backend] * model_count, done.stderr
        # A model has recorded inputs only if miai has run it.
        assert len(list(tmp_path.glob("record/*/**/inputs"))) == model_count, done.stderr
        return json.loads(done.stdout), json.loads(usual)

    return run


def test_magika_names_file_types(run_both_ways):
    files = {
        "python": HERE / "find_speech.py",
        "markdown": SOURCE / "docs/testing.md",
        "c": SOURCE / "examples/minimal.c",
        "shell": SOURCE / "scripts/test",
        "json": SOURCE / "schemas/info.schema.json",
    }
    ours, usual = run_both_ways("python", "identify_files.py", *files.values())
    assert ours["labels"] == usual["labels"] == list(files)
    assert ours["scores"] == pytest.approx(usual["scores"], abs=SCORE_TOLERANCE)


def spoken(sentence, path):
    subprocess.run(["espeak-ng", "-w", path, sentence], check=True)
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        return np.interp(np.arange(0, len(samples), file.getframerate() / RATE), np.arange(len(samples)), samples)


def test_sherpa_onnx_finds_two_sentences_between_pauses(run_both_ways, tmp_path):
    pause = np.zeros(2 * RATE)
    first = spoken("The quick brown fox jumps over the lazy dog", tmp_path / "first.wav")
    second = spoken("and then it goes home again", tmp_path / "second.wav")
    parts = [pause, first, pause, second, pause]
    np.save(tmp_path / "samples.npy", np.concatenate(parts, dtype=np.float32))

    ours, usual = run_both_ways("python", "find_speech.py", INSTALLED / "silero_vad.onnx", tmp_path / "samples.npy")
    assert ours == usual
    sentences = np.cumsum([len(part) for part in parts])[:4].reshape(2, 2)
    np.testing.assert_allclose(ours, sentences, atol=RATE / 2)


@pytest.mark.full
def test_rapidocr_reads_a_picture(run_both_ways):
    lines = ["Inference", "2048"]
    ours, usual = run_both_ways("python-ocr", "read_picture.py", *lines, model_count=3)
    assert ours["texts"] == usual["texts"] == lines
    assert ours["boxes"] == usual["boxes"]
    assert ours["scores"] == pytest.approx(usual["scores"], abs=SCORE_TOLERANCE)


large = pytest.mark.skipif("MIAI_TEST_LARGE_MODELS" not in os.environ, reason="run scripts/test-applications --large")
LARGE_MODELS = Path(os.environ.get("MIAI_TEST_LARGE_MODELS", ""))
SENTENCE = "The weather is warm and the sky is blue."


@large
def test_piper_speaks_and_silero_finds_the_speech(run_both_ways):
    voice = LARGE_MODELS / "piper/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    ours, usual = run_both_ways("python-large", "speak.py", voice, SENTENCE, model_count=2)
    np.testing.assert_allclose(ours[0]["samples"], usual[0]["samples"], atol=1e-3)
    assert ours[0]["speech"] == usual[0]["speech"]
    assert ours[1]["samples"] != ours[2]["samples"]
    for take in ours:
        assert 1.5 * RATE < len(take["samples"]) < 5 * RATE
        assert sum(end - start for start, end in take["speech"]) > 0.8 * len(take["samples"])


@large
@pytest.mark.parametrize(
    ("export", "prompt", "word", "model_count"),
    [
        ("whisper", None, "sky is blue", 2),
        ("t5", f"translate English to German: {SENTENCE}", "Himmel", 2),
        ("smollm", "The capital of France is", "Paris", 1),
    ],
)
def test_optimum_generates_the_same_tokens(run_both_ways, tmp_path, export, prompt, word, model_count):
    if not prompt:
        np.save(prompt := tmp_path / "samples.npy", spoken(SENTENCE, tmp_path / "sentence.wav"))
    ours, usual = run_both_ways("python-large", "generate.py", LARGE_MODELS / export, prompt, model_count=model_count)
    assert ours["tokens"] == usual["tokens"]
    assert word in ours["text"]
