"""DFT, STFT, the windows and MelWeightMatrix, against NumPy's FFT and ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx_batch import Batch
from onnx_models import agree, one_op, refusal

FORMS = ["fixed", "symbolic", "late"]
LOWERED = ("--set", "lowering=always")


def as_complex(x):
    return x[..., 0].astype(np.float64) + (1j * x[..., 1].astype(np.float64) if x.shape[-1] == 2 else 0)


def as_pairs(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def numpy_dft(x, length, axis, inverse, onesided):
    axis %= x.ndim
    if inverse and onesided:
        return np.fft.irfft(as_complex(x), length, axis)[..., None].astype(x.dtype)
    transform = np.fft.ifft if inverse else np.fft.rfft if onesided else np.fft.fft
    return as_pairs(transform(as_complex(x), length, axis), x.dtype)


@pytest.mark.parametrize("opset", [17, 20])
@pytest.mark.parametrize("form", FORMS)
def test_dft_in_every_form(tmp_path, form, opset):
    batch = Batch(form, opset)
    for inverse, onesided, length, parts in itertools.product((0, 1), (0, 1), (None, 4, 9), (1, 2)):
        if not onesided or parts == 1 + inverse:
            x, axis = batch.normal(3, 6, 5, parts), batch.pick(0, 1, 2, -2, -3, -4)
            arrays = [x, None if length is None else np.int64(length)] + [np.int64(axis)] * (opset >= 20)
            attrs = {"inverse": inverse, "onesided": onesided} | ({"axis": axis} if opset < 20 else {})
            batch.add("DFT", *arrays, expected=[numpy_dft(x, length, axis, inverse, onesided)], **attrs)
    if opset >= 20:  # a batch of 1 has too few bins, but is not the axis
        x = batch.normal(1, 6, 2)
        batch.add("DFT", x, None, np.int64(1), expected=[numpy_dft(x, None, 1, 1, 1)], inverse=1, onesided=1)
    batch.add("DFT", batch.normal(2, 4, 7, 2))  # the default axis differs between the two opsets
    batch.check(tmp_path)


@pytest.mark.parametrize("options", [(), LOWERED], ids=["native", "lowered"])
def test_dft_of_any_length_is_accurate(tmp_path, options):
    """A transform whose cost were quadratic would not finish the longest of these."""
    batch = Batch("symbolic")
    for length in [*range(1, 19), 49, 61, 67, 134, 400, 513, 1024, 3 * 521, 44100, 100003]:
        for parts in (1, 2):
            x = batch.normal(1, length, parts)
            batch.add("DFT", x, expected=[numpy_dft(x, None, 1, 0, 0)])
    batch.check(tmp_path, *options, tolerance=2e-6 if options else 2e-7)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-14), (np.float16, 1e-3)])
def test_dft_of_other_floats(tmp_path, dtype, tolerance):
    batch = Batch("fixed")
    for length, inverse in itertools.product((20, 67), (0, 1)):
        x = batch.normal(2, length, 2, dtype=dtype)
        batch.add("DFT", x, expected=[numpy_dft(x, None, 1, inverse, 0)], inverse=inverse)
    batch.check(tmp_path, tolerance=tolerance)


def numpy_stft(x, hop, window, onesided):
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), len(window), 1)[:, ::hop]
    return as_pairs((np.fft.rfft if onesided else np.fft.fft)(frames * window))


@pytest.mark.parametrize("form", FORMS)
def test_stft(tmp_path, form):
    batch = Batch(form, 17)
    for hop, length, samples in [(5, 20, 83), (8, 16, 64), (1, 7, 12), (9, 4, 40), (3, 10, 10), (10**12, 6, 9)]:
        window, real, both = batch.normal(length), batch.normal(2, samples, 1), batch.normal(2, samples, 2)
        step, size = np.int64(hop), np.int64(length)
        batch.add("STFT", real, step, window, expected=[numpy_stft(real, hop, window, 1)])
        batch.add("STFT", real, step, None, size, expected=[numpy_stft(real, hop, np.ones(length), 1)])
        batch.add("STFT", both, step, window, size, expected=[numpy_stft(both, hop, window, 0)], onesided=0)
    batch.add("STFT", batch.normal(2, 100), np.int64(10), batch.normal(32))
    batch.check(tmp_path)


@pytest.mark.parametrize("form", ["fixed", "late"])
def test_windows(tmp_path, form):
    batch = Batch(form, 17)
    for op, size, periodic in itertools.product(
        ("HannWindow", "HammingWindow", "BlackmanWindow"), (3, 10, 400), (0, 1)
    ):
        batch.add(op, np.array(size, batch.pick(np.int32, np.int64)), periodic=periodic)
    batch.check(tmp_path, tolerance=1e-6)


def test_a_window_of_float64_has_its_precision(tmp_path):
    batch = Batch("fixed", 17)
    batch.add("BlackmanWindow", np.int64(51), periodic=0, output_datatype=11, expected=[np.blackman(51)])
    batch.check(tmp_path, tolerance=1e-14)


def test_the_hamming_window_of_opset_29(tmp_path):
    batch = Batch("fixed", 29)
    batch.add("HammingWindow", np.int64(9), periodic=0, expected=[np.hamming(9).astype(np.float32)])
    batch.add(
        "HammingWindow", np.int64(9), periodic=0, alpha=0.5, beta=0.5, expected=[np.hanning(9).astype(np.float32)]
    )
    batch.check(tmp_path)


@pytest.mark.parametrize("form", ["fixed", "late"])
def test_mel_weight_matrix(tmp_path, form):
    batch = Batch(form, 17)
    rates = [(8192, 0, 4096), (16000, 0, 8000), (16000, 125, 7500), (22050, 20, 11025), (44100, 30, 16000)]
    for bands, length, (rate, *edges) in itertools.product((8, 40, 80, 128), (16, 400, 512, 2048), rates):
        batch.add("MelWeightMatrix", *map(np.int64, (bands, length, rate)), *map(np.float32, edges))
    batch.check(tmp_path, tolerance=1e-7)


SIGNAL = np.ones((1, 8, 1), np.float32)


@pytest.mark.parametrize(
    ("op", "arrays", "message"),
    [
        ("DFT", [SIGNAL, np.int64(0)], "dft_length must be positive"),
        ("DFT", [SIGNAL, np.int64(2**62)], "limit"),
        ("DFT", [SIGNAL, None, np.int64(-1)], "cannot be transformed"),
        ("DFT", [np.ones((1, 8, 3), np.float32)], "size 1 for a real signal"),
        ("STFT", [SIGNAL, np.int64(0), None, np.int64(4)], "frame_step must be positive"),
        ("STFT", [SIGNAL, np.int64(1), None, np.int64(9)], "shorter than a frame"),
        ("STFT", [SIGNAL, np.int64(1), np.ones(4, np.float32), np.int64(5)], "differs from the window"),
        ("HannWindow", [np.int64(-1)], "negative"),
        ("MelWeightMatrix", [*map(np.int64, (8, 16, 8000)), *map(np.float32, (0, 9000))], "half of sample_rate"),
    ],
)
def test_refusals(tmp_path, op, arrays, message):
    assert message in refusal(tmp_path, one_op(op, arrays, constant=range(len(arrays)))[0])


@pytest.mark.parametrize("options", [(), ("--backend", "reference")], ids=["cpu", "reference"])
def test_windowed_samples_do_not_cancel_by_rounding(tmp_path, options):
    """Vocoders find a phase as atan(imaginary / real), so a last bin of exactly 0 turns their audio into NaN."""
    window = np.hanning(21)[:20].astype(np.float32)
    signal = (0.05 + 0.1 * np.sin(np.arange(20000) * 0.004)).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(signal, 20)[::5]
    signs = (-1.0) ** np.arange(20)
    assert ((frames * window) @ signs == 0).any()
    spectra = np.fft.rfft(frames.astype(np.float64) * window)
    expected = {"y0": np.stack([spectra.real, spectra.imag], -1)[None].astype(np.float32)}
    model, inputs = one_op("STFT", [signal[None, :, None], np.int64(5), window], constant=(1, 2))
    assert agree(tmp_path, model, inputs, *options, expected=expected)["y0"][0, :, -1, 0].all()
