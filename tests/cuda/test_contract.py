"""Registration, bad input and `.out`."""

import pytest
import torch

from fused_quant import _C
from fused_quant.operators.schemas import schemas
from tests.cuda.device import DEVICE, call, moved
from tests.support import FLOAT, block


def relu_arguments(scale=1.0):
    inp = torch.arange(-3, 3, dtype=torch.int8).view(2, 3)
    return moved((inp, *block(scale), *block()))


def test_the_dispatcher_reaches_every_overload():
    for name in schemas():
        for overload in (name, f"{name}.out"):
            assert torch._C._dispatch_has_kernel_for_dispatch_key(
                f"fused_quant::{overload}", "CUDA"
            )
    keys = torch.DispatchKeySet(torch.DispatchKey.CUDA)
    arguments = relu_arguments()
    out = torch.empty_like(arguments[0])
    assert torch.ops.fused_quant.relu.out.redispatch(keys, *arguments, out=out) is out
    assert torch.equal(torch.ops.fused_quant.relu.default.redispatch(keys, *arguments), out)
    assert out.tolist() == [[0, 0, 0], [0, 1, 2]]


def test_the_core_checks_arguments_again_when_a_scale_changes():
    arguments = relu_arguments()
    call("relu", arguments)
    arguments[1].fill_(-1)
    for _ in range(2):
        with pytest.raises(ValueError, match="inp_scale must be finite and not negative, got -1"):
            call("relu", arguments)


def test_a_repeated_call_is_checked_once(monkeypatch):
    with torch.inference_mode():
        arguments = relu_arguments()
        expected = call("relu", arguments)
        monkeypatch.delattr(_C, "plan_operator")
        assert torch.equal(call("relu", (arguments[0].clone(), *arguments[1:])), expected)


def test_out_keeps_its_strides_or_is_resized():
    arguments = relu_arguments()
    expected = call("relu", arguments)
    buffer = torch.full((3, 4), 77, dtype=torch.int8, device=DEVICE)
    call("relu", arguments, out=buffer.t()[::2])
    assert torch.equal(buffer.t()[::2], expected)
    assert (buffer.t()[1::2] == 77).all()
    assert torch.equal(call("relu", arguments, out=expected.new_empty(0)), expected)


def test_a_bad_out_is_refused_and_left_untouched():
    arguments = relu_arguments()
    inp = arguments[0]
    for out, error, message in (
        (inp, ValueError, "out overlaps inp"),
        (inp.new_ones(4).as_strided((2, 3), (1, 1)), ValueError, "out overlaps itself"),
        (inp.float(), TypeError, "out must have dtype"),
    ):
        before = out.clone()
        with pytest.raises(error, match=message):
            call("relu", arguments, out=out)
        assert torch.equal(out, before)


def test_indices_are_checked():
    inp, indices = torch.ones(1, 1, 1), torch.tensor([[[4]]])
    with pytest.raises(ValueError, match="indices has 4"):
        call("max_unpool2d", moved((inp, indices, *FLOAT, *FLOAT, [2, 2])))


def test_results_never_require_grad():
    inp = torch.ones(3, device=DEVICE, requires_grad=True)
    assert not call("relu", (inp, *FLOAT, *FLOAT)).requires_grad
