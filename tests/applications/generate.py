"""generate.py FOLDER PROMPT: what Optimum generates greedily, as JSON. For Whisper, the prompt is a .npy file."""

import json
import sys

import numpy as np
from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSeq2SeqLM, ORTModelForSpeechSeq2Seq
from transformers import AutoConfig, AutoProcessor, AutoTokenizer

folder, prompt = sys.argv[1:]
config, tokenizer = AutoConfig.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
if config.model_type == "whisper":
    model = ORTModelForSpeechSeq2Seq.from_pretrained(folder)
    inputs = AutoProcessor.from_pretrained(folder)(np.load(prompt), sampling_rate=16000, return_tensors="pt")
else:
    model = (ORTModelForSeq2SeqLM if config.is_encoder_decoder else ORTModelForCausalLM).from_pretrained(folder)
    inputs = tokenizer(prompt, return_tensors="pt")
tokens = model.generate(**inputs, max_new_tokens=32, do_sample=False)[0].tolist()
print(json.dumps({"tokens": tokens, "text": tokenizer.decode(tokens, skip_special_tokens=True)}))
