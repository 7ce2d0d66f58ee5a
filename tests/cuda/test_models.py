"""A fused model gives the same bytes after `.to("cuda")`."""

import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import fused_quant
from tests.cuda.device import DEVICE, call
from tests.passes import flows, nets


class CudaCodeOnCpuTensors(TorchDispatchMode):
    calls = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace != "fused_quant":
            return func(*args, **(kwargs or {}))
        self.calls += 1
        return call(func.overloadpacket.__name__, args)


@pytest.mark.parametrize("net", [nets.Mobile, nets.UNet])
def test_a_fused_model_moves_and_gives_the_same_bytes(net):
    model, inputs = nets.build(net)
    converted = flows.convert(model, inputs, "tosa")
    for fused in (
        fused_quant.fuse(converted),
        fused_quant.fuse(torch.export.export(converted, inputs)).module(),
    ):
        expected = fused(*inputs)
        # With no GPU, the meta device shows that no tensor is left behind.
        elsewhere = "meta" if DEVICE == "cpu" else DEVICE
        moved = copy.deepcopy(fused).to(elsewhere)
        result = moved(*(tensor.to(elsewhere) for tensor in inputs))
        assert result.device.type == elsewhere
        if DEVICE == "cpu":
            with CudaCodeOnCpuTensors() as mode:
                result = fused(*inputs)
            assert mode.calls > 5
        assert torch.equal(result.cpu(), expected)
