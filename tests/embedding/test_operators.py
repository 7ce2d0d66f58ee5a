"""Every operator of kernels.yaml, as an ExecuTorch kernel and within the delegate."""

import pytest
import torch

from fused_quant.executorch import export
from fused_quant.operators.schemas import schemas
from tests.support import FLOAT, block, random_operand

IMAGE, VOLUME = (2, 4, 6, 5), (1, 4, 4, 6, 5)
_POOL = ([2], [2], [1])
_CONVOLUTION = ([2], [1], [1], 1)

# The shapes of each operator's tensors, and its arguments after the qparams.
CASES = {
    "convolution": ([IMAGE, (3, 4, 3, 3), (3,)], _CONVOLUTION),
    "convolution_channels_last": ([IMAGE, (3, 3, 3, 5), (3,)], _CONVOLUTION),
    "convolution_transposed": ([IMAGE, (4, 3, 3, 3), (3,)], ([2], [1], [1], [1], 1)),
    "linear": ([IMAGE, (3, 5), (3,)], ()),
    "bmm": ([(2, 3, 4), (2, 4, 5)], ()),
    "add": ([IMAGE, (4, 1, 1)], (-1,)),
    "mul": ([IMAGE, IMAGE], ()),
    "lookup_table": ([IMAGE, (256,)], ()),
    **dict.fromkeys(("relu", "hardswish", "quantize", "dequantize", "requantize"), ([IMAGE], ())),
    "max_pool2d": ([IMAGE], (*_POOL, [1], True)),
    "max_pool3d": ([VOLUME], (*_POOL, [1], False)),
    "max_pool2d_with_indices": ([IMAGE], (*_POOL, [1], False)),
    "max_unpool2d": ([IMAGE], ([12, 10],)),
    "avg_pool2d": ([IMAGE], (*_POOL, False, False, None)),
    "avg_pool3d": ([VOLUME], (*_POOL, True, True, 3)),
    "adaptive_avg_pool2d": ([IMAGE], ([2, 3],)),
    "adaptive_avg_pool3d": ([VOLUME], ([1, 2, 3],)),
    "upsample_nearest2d": ([IMAGE], (None, [1.5, 2.0])),
    "upsample_nearest3d": ([VOLUME], ([5, 7, 9], None)),
    "upsample_bilinear2d": ([IMAGE], ([9, 7], True, None)),
    "cat": ([IMAGE], (1,)),
    "pad": ([IMAGE], ([1, 2, 0, -1], "constant", 0.5)),
}


class EveryOperator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inputs, self.constants = [], {}
        for name, (shapes, attributes) in CASES.items():
            dtype = torch.float32 if name == "quantize" else torch.int8
            (inp, *others), blocks = zip(*(random_operand(s, dtype) for s in shapes), strict=True)
            if name == "max_unpool2d":
                others = [torch.arange(0, 120, 4).view(6, 5).expand(IMAGE).contiguous()]
            out = FLOAT if name == "dequantize" else block(0.08, 3)
            fields = [field for each in (*blocks, out) for field in each]
            self.inputs.append(inp)
            self.constants[name] = (*others, *fields, *attributes)

    def forward(self, *inputs):
        return [
            getattr(torch.ops.fused_quant, name)([inp, inp] if name == "cat" else inp, *constants)
            for inp, (name, constants) in zip(inputs, self.constants.items(), strict=True)
        ]


def test_no_operator_is_left_out():
    assert CASES.keys() == schemas().keys()


@pytest.mark.parametrize("delegate", [True, False])
def test_same_bytes_as_in_pytorch(load, delegate):
    module = EveryOperator()
    exported = export(torch.export.export(module, tuple(module.inputs)), delegate=delegate)
    operators = exported.executorch_program.execution_plan[0].operators
    kernels = {each.name.removeprefix("fused_quant::") for each in operators} & CASES.keys()
    assert kernels == (set() if delegate else CASES.keys())
    expected = torch.utils._pytree.tree_leaves(module(*module.inputs))
    torch.testing.assert_close(load(exported.buffer)(*module.inputs), expected, rtol=0, atol=0)
