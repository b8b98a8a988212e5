"""speak.py VOICE.onnx SENTENCE: what piper-tts says, and where silero-vad hears speech in it, as JSON.

The sentence is spoken once without noise, which two runtimes must agree on, and twice as a user would hear it.
"""

import json
import sys

import numpy as np
import torch
from piper import PiperVoice, SynthesisConfig
from silero_vad import get_speech_timestamps, load_silero_vad

RATE = 16000
voice, detector = PiperVoice.load(sys.argv[1]), load_silero_vad(onnx=True)


def speak(config):
    samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(sys.argv[2], config)])
    samples = np.interp(np.arange(0, len(samples), voice.config.sample_rate / RATE), np.arange(len(samples)), samples)
    padded = torch.from_numpy(np.pad(samples, RATE).astype(np.float32))
    speech = [[part["start"] - RATE, part["end"] - RATE] for part in get_speech_timestamps(padded, detector)]
    return {"samples": samples.tolist(), "speech": speech}


print(json.dumps([speak(SynthesisConfig(noise_scale=0, noise_w_scale=0)), speak(None), speak(None)]))
