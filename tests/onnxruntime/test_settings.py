"""What miai's library does where it differs from ONNX Runtime by design."""

import json
import re

import pytest
from support import BUILD, miai

AFFINE_SUM = "  sum: type 1 [2, 3] 102 107 114 111 119 129"  # [[1, 2, 3], [4, 5, 6]] * [2, 3, 4] + 100...105
PRODUCT = "  sum: type 1 [2, 3] 2 6 12 8 15 24"
OWN_FUNCTIONS = ["CUDA", "TensorRT", "MIGraphX", "OpenVINO", "OpenVINO_V2", "VitisAI"]
FUNCTIONS_WITH_SETTINGS = ["CUDA_V2", "TensorRT_V2", "ROCM", "CANN", "Dnnl"]
TUNABLE = {"backend": "tunable", "plugin_path": str(BUILD / "tests/emulators/tunable/.libs")}


@pytest.fixture
def config(tmp_path):
    """Writes the user's config file, and returns the variable that leads to it."""

    def write(settings):
        (tmp_path / "miai").mkdir(exist_ok=True)
        (tmp_path / "miai/config.json").write_text(json.dumps(settings))
        return {"XDG_CONFIG_HOME": str(tmp_path)}

    return write


def lines_of(transcript, start):
    return [line for line in transcript if line.startswith(start)]


def logged(transcript, *words):
    return any(all(re.search(rf"\b{word}", line, re.I) for word in words) for line in lines_of(transcript, "log "))


@pytest.mark.unsampled
@pytest.mark.parametrize("call", [*OWN_FUNCTIONS, *FUNCTIONS_WITH_SETTINGS, "CoreML", "XNNPACK", "QNN"])
def test_a_request_for_a_provider_succeeds_and_the_log_says_what_was_taken(client, config, call):
    transcript = client.run("provider", call, **config({"backend": "reference"}))
    assert AFFINE_SUM in transcript
    assert logged(transcript, call.removesuffix("_V2"), "reference"), transcript


def test_the_config_file_decides_the_backend(client, config):
    assert logged(client.run("session", "product.onnx", 1), r"cpu\b")
    right = client.run("session", "product.onnx", 1, **config(TUNABLE))
    assert PRODUCT in right and logged(right, "tunable")
    # This key adds 1 to the last element, which proves that the backend and its settings were used.
    wrong = client.run("session", "product.onnx", 1, **config(TUNABLE | {"tunable.always_wrong": True}))
    assert PRODUCT.replace("24", "25") in wrong


@pytest.mark.parametrize(("settings", "cause"), [({"backend": "abacus"}, "abacus"), ({"bakend": "cpu"}, "bakend")])
def test_a_bad_config_is_an_error_and_nothing_falls_back(client, config, settings, cause):
    transcript = client.run("session", "affine.onnx", 1, **config(settings))
    (status,) = lines_of(transcript, "open: ")
    assert not status.startswith("open: OK") and cause in status
    assert not lines_of(transcript, "run")


@pytest.mark.parametrize(
    ("program", "user", "threads"), [(1, {}, 1), (3, {}, 3), (3, {"threads": 1}, 1), (1, {"threads": 4}, 4)]
)
def test_the_programs_thread_count_holds_unless_the_user_set_one(client, config, program, user, threads):
    assert f"threads: {threads}" in client.run("session", "affine.onnx", program, **config({"backend": "cpu"} | user))


def test_the_user_can_ask_for_all_threads(client, config):
    def count(program, user):
        return lines_of(client.run("session", "affine.onnx", program, **config({"backend": "cpu"} | user)), "threads")

    assert count(199, {"threads": 0}) == count(0, {}) != ["threads: 199"]


def test_stored_tunings_apply(client, config, models, tmp_path):
    """The tuner stores the method `odd` while that is fast and right. Then the method is made wrong."""
    settings = TUNABLE | {"cache_dir": str(tmp_path / "cache")}
    miai("tune", models / "product.onnx", "--dim", "batch=2", env=config(settings | {"tunable.odd": "fast"}))
    settings |= {"tunable.odd": "wrong"}
    assert PRODUCT.replace("24", "25") in client.run("session", "product.onnx", 1, **config(settings))
    assert PRODUCT in client.run("session", "product.onnx", 1, **config(settings | {"tunings": "off"}))


def test_a_refused_model_names_every_reason(client):
    message = "\n".join(client.run("session", "refused.onnx", 1)).partition("open: ")[2]
    assert not message.startswith("OK")
    assert all(op in message for op in ("Juggle", "StringNormalizer", "Whistle")), message


def test_the_log_warns_of_files_that_are_not_written(client):
    transcript = client.run("files_that_are_not_written")
    warnings = lines_of(transcript, "log 2: ")
    assert AFFINE_SUM in transcript and logged(warnings, "no profile") and logged(warnings, "no optimised model")


def test_tensors_that_miai_cannot_hold_are_refused(client):
    codes = [line.split(": ")[1] for line in client.run("tensors_that_are_not_supported")]
    assert codes == ["NOT_IMPLEMENTED"] * 4


def test_the_library_writes_nothing_at_the_usual_log_level(client):
    client.run("lc0")
    assert client.stderr == ""
