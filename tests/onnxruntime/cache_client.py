"""cache_client.py WAY MODEL: decodes some tokens, feeding each present to its past, and prints the outputs as JSON.

WAY is "binding" or "arrays", for whichever `onnxruntime` Python finds, or "values", for miai.Session.
"""

import json
import sys

import numpy as np

TOKENS = np.random.default_rng(0).standard_normal((4, 1, 1, 32)).astype(np.float32)
PROMPT = np.random.default_rng(1).standard_normal((2, 1, 1, 200, 16)).astype(np.float32)
CACHES = {"past_key": "present_key", "past_value": "present_value"}
OUTPUTS = ["y", *CACHES.values()]


def with_binding(model):
    import onnxruntime

    session = onnxruntime.InferenceSession(model)
    binding = session.io_binding()

    def step(feed):
        for name, value in feed.items():
            (binding.bind_cpu_input if isinstance(value, np.ndarray) else binding.bind_ortvalue_input)(name, value)
        for name in OUTPUTS:
            binding.bind_output(name)
        session.run_with_iobinding(binding)
        results = binding.get_outputs()
        assert results[1].shape()[2] > PROMPT.shape[3]
        binding.clear_binding_outputs()
        return results

    return step


def with_arrays(model):
    import onnxruntime

    session = onnxruntime.InferenceSession(model)
    return lambda feed: session.run(OUTPUTS, feed)


def with_values(model):
    import miai

    session = miai.Session(model, config_file=True)
    return lambda feed: session.run(OUTPUTS, feed, keep=CACHES.values())


def listed(result):
    return (result if isinstance(result, np.ndarray) else result.numpy()).ravel().tolist()


def main(way, model):
    step = {"binding": with_binding, "arrays": with_arrays, "values": with_values}[way](model)
    caches, numbers = PROMPT, []
    for count, x in enumerate(TOKENS, PROMPT.shape[3]):
        lengths = {"last": np.array([count], np.int32), "total": np.array(count + 1, np.int32)}
        y, *caches = step({"x": x, **lengths, **dict(zip(CACHES, caches, strict=True))})
        numbers += listed(y)
    print(json.dumps(numbers + listed(caches[0])))


main(*sys.argv[1:])
