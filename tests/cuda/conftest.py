"""These tests need a process of their own, since Triton reads TRITON_INTERPRET when imported."""

import os

import torch

if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")


def pytest_report_header():
    if torch.cuda.is_available():
        return f"CUDA kernels: on {torch.cuda.get_device_name()}"
    return "CUDA kernels: emulated by Triton's interpreter, since there is no GPU"
