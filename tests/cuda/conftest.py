"""These tests need a process of their own, since Triton reads TRITON_INTERPRET when imported."""

import os

import pytest
import torch

from tests.support import fmaf

if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")


def pytest_report_header():
    if torch.cuda.is_available():
        return f"CUDA kernels: on {torch.cuda.get_device_name()}"
    return "CUDA kernels: emulated by Triton's interpreter, since there is no GPU"


@pytest.fixture(autouse=True)
def fused_multiply_add(monkeypatch):
    """The interpreter rounds `tl.fma` twice. A GPU rounds it once, as the C library does."""
    from triton.runtime import interpreter

    def create_fma(self, x, y, z):
        return interpreter.TensorHandle(fmaf(x.data, y.data, z.data), z.dtype.scalar)

    monkeypatch.setattr(interpreter.InterpreterBuilder, "create_fma", create_fma)
