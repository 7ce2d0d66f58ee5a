"""Files that earlier releases wrote still load, and give the bytes recorded with them."""

import re
import zipfile
from pathlib import Path

import pytest
import torch

import fused_quant
from tests.embedding.record_stored import GEOMETRY


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda p: p.name)
def folder(request):
    return request.param


def recorded(folder, kind):
    return torch.load(folder / "recorded.pt")[kind]


@pytest.mark.usefixtures("isa")
def test_exported_program(folder):
    image, expected = recorded(folder, "program")
    assert torch.equal(torch.export.load(folder / "fused.pt2").module()(image), expected)


@pytest.mark.parametrize("name", ["delegate.pte", "kernels.pte"])
def test_executorch_program(load, folder, name):
    image, expected = recorded(folder, "program")
    assert torch.equal(load((folder / name).read_bytes())(image)[0], expected)


@pytest.mark.usefixtures("isa")
def test_state_dict(folder):
    image, expected = recorded(folder, "module")
    module = fused_quant.nn.Conv2d(**GEOMETRY)
    module.load_state_dict(torch.load(folder / "state_dict.pt"))
    assert torch.equal(module(image), expected)


def contents(path):
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"\n".join(name.encode() + b"\n" + archive.read(name) for name in archive.namelist())


def test_no_file_holds_an_absolute_path(folder):
    for path in folder.iterdir():
        assert re.findall(rb"(?<![\w.])(?:/[\w.-]{3,}){2,}", contents(path)) == [], path.name
