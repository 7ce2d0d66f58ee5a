"""Writes the files that test_stored.py reads: `python -m tests.embedding.record_stored FOLDER`.

They stand for what users have saved, so they are never written again. A new format gets a new
folder under stored/, beside the old ones.
"""

import sys
from pathlib import Path

import torch

import fused_quant
from fused_quant import QParams
from tests.passes import nets

GEOMETRY = {"in_channels": 4, "out_channels": 6, "kernel_size": 3, "groups": 2}


def record_program(folder):
    model, inputs = nets.build(nets.Mobile)
    image = inputs[0][:1].clone()
    fused = fused_quant.fuse(fused_quant.quantize(model, [inputs]))
    for node in fused.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(fused, folder / "fused.pt2")
    for name, delegate in (("delegate.pte", True), ("kernels.pte", False)):
        fused_quant.executorch.export(fused, (image,), delegate=delegate).save(str(folder / name))
    return image, fused.module()(image)


def record_module(folder):
    inp, out = QParams(0.02, 3), QParams(0.02, -5)
    module = fused_quant.nn.Conv2d.from_float(torch.nn.Conv2d(**GEOMETRY), inp, out)
    torch.save(module.state_dict(), folder / "state_dict.pt")
    image = torch.randint(-128, 128, (1, 4, 6, 6), dtype=torch.int8)
    return image, module(image)


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    destination.mkdir(parents=True)
    recorded = {"program": record_program(destination), "module": record_module(destination)}
    torch.save(recorded, destination / "recorded.pt")
