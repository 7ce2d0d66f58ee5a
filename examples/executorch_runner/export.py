"""Writes ResNet-18 as two .pte files, with an input and PyTorch's result for the runner."""

import argparse
from pathlib import Path

import torch
import torchvision

import fused_quant


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    model = torchvision.models.resnet18().eval()
    images = torch.randn(5, 1, 3, 224, 224)
    fused = fused_quant.fuse(fused_quant.quantize(model, list(images[1:])))

    fused_quant.executorch.export(fused).save(str(folder / "delegate.pte"))
    fused_quant.executorch.export(fused, delegate=False).save(str(folder / "kernels.pte"))
    images[0].numpy().tofile(folder / "input.bin")
    fused.module()(images[0]).numpy().tofile(folder / "expected.bin")


if __name__ == "__main__":
    main()
