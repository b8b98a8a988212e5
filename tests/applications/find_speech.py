"""find_speech.py MODEL SAMPLES.npy: where sherpa-onnx hears speech in 16 kHz samples, as JSON."""

import json
import sys

import numpy as np
import sherpa_onnx

config = sherpa_onnx.VadModelConfig()
config.silero_vad.model = sys.argv[1]
detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=30)
samples, window = np.load(sys.argv[2]), config.silero_vad.window_size
for start in range(0, len(samples), window):
    detector.accept_waveform(samples[start : start + window])
detector.flush()

segments = []
while not detector.empty():
    segments.append([detector.front.start, detector.front.start + len(detector.front.samples)])
    detector.pop()
print(json.dumps(segments))
