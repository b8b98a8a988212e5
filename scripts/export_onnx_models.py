"""Makes the folder of real models that tests/onnx/test_onnx_real.py reads through MIAI_TEST_ONNX_MODELS.

Needs torch, transformers, onnx and onnxscript from pip. It downloads about 0.5 GB from Hugging Face, and writes 1 GB.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForImageClassification

CLASSIFIERS = {"resnet50": "microsoft/resnet-50", "vit": "google/vit-base-patch16-224"}
MINILM = "Xenova/all-MiniLM-L6-v2"


class Logits(torch.nn.Module):  # type: ignore[misc]
    """A classifier that takes one tensor and gives one, as the exporters want."""

    def __init__(self, classifier: Any) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, image: Any) -> Any:
        return self.classifier(pixel_values=image).logits


def export_classifier(repository: str, stem: Path) -> None:
    """Writes STEM.onnx with PyTorch's TorchScript exporter, and STEM.dynamo.onnx with its newer one."""
    model = Logits(AutoModelForImageClassification.from_pretrained(repository)).eval()
    example = (torch.zeros(2, 3, 224, 224),)  # a batch of one would be taken for a fixed size
    names = {"input_names": ["image"], "output_names": ["logits"]}
    axes = {"image": {0: "batch"}, "logits": {0: "batch"}}
    torch.onnx.export(model, example, f"{stem}.onnx", dynamo=False, opset_version=17, dynamic_axes=axes, **names)
    shapes = ({0: torch.export.Dim("batch")},)
    torch.onnx.export(model, example, f"{stem}.dynamo.onnx", dynamo=True, dynamic_shapes=shapes, **names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the models")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), folder / "minilm.onnx")
    for name, repository in CLASSIFIERS.items():
        export_classifier(repository, folder / name)


if __name__ == "__main__":
    main()
