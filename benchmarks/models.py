"""The networks that the benchmarks run: six that guide tuning, and six held out from it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import timm
import torch
import torchvision
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from torch import nn

from benchmarks.photos import calibration_crops, evaluation_crops


class UNet(nn.Module):
    """Two 3x3 convolutions per level, max pooling down and transposed convolutions up."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256), classes: int = 2) -> None:
        super().__init__()
        upward = widths[-2::-1]
        self.encoders = nn.ModuleList(map(_double_convolution, (3, *widths), widths))
        self.upsamplers = nn.ModuleList(
            nn.ConvTranspose2d(wide, narrow, 2, stride=2)
            for wide, narrow in zip(widths[:0:-1], upward, strict=True)
        )
        self.decoders = nn.ModuleList(_double_convolution(2 * width, width) for width in upward)
        self.pool = nn.MaxPool2d(2)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for encoder in self.encoders:
            skips.append(encoder(self.pool(skips[-1]) if skips else image))
        features = skips.pop()
        for upsample, decoder in zip(self.upsamplers, self.decoders, strict=True):
            features = decoder(torch.cat([skips.pop(), upsample(features)], dim=1))
        logits: torch.Tensor = self.head(features)
        return logits


def _double_convolution(in_channels: int, out_channels: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (in_channels, out_channels):
        convolution = nn.Conv2d(channels, out_channels, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(out_channels), nn.ReLU()]
    return nn.Sequential(*layers)


@dataclass(frozen=True)
class Network:
    """A float model in eval mode, with the photos that calibrate and test it."""

    name: str
    module: nn.Module
    image_size: int
    pretrained: bool

    def calibration(self) -> torch.Tensor:
        return calibration_crops(self.image_size)

    def evaluation(self) -> torch.Tensor:
        return evaluation_crops(self.image_size)


def _with_random_weights(name: str, build: Callable[[], nn.Module], size: int = 224) -> Network:
    """Seeds the weights, and fits BatchNorm to photos so that activations keep a usual range."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        module = build().eval()
        norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
        for norm in norms:
            norm.train().momentum = 1.0
            # Some families start each residual branch at zero, which would leave it dead.
            nn.init.uniform_(norm.weight, 0.5, 1.0)
        module(calibration_crops(size)[:4])
    return Network(name, module.eval(), size, pretrained=False)


def _from_timm(name: str, tag: str) -> Network:
    try:
        module = timm.create_model(f"{name}.{tag}", pretrained=True)
    except (HfHubHTTPError, LocalEntryNotFoundError):
        warnings.warn(f"{name}.{tag} cannot be downloaded; using random weights", stacklevel=2)
        return _with_random_weights(name, partial(timm.create_model, name))
    return Network(name, module.eval(), 224, pretrained=True)


def _from_torchvision(name: str, **options: bool) -> Network:
    return _with_random_weights(name, partial(torchvision.models.get_model, name, **options))


_LOADERS: dict[str, Callable[[str], Network]] = {
    "resnet18": partial(_from_timm, tag="a1_in1k"),
    "resnet50": partial(_from_timm, tag="a1_in1k"),
    "mobilenetv2_100": partial(_from_timm, tag="ra_in1k"),
    "mobilenetv3_large_100": partial(_from_timm, tag="ra_in1k"),
    "efficientnet_b0": partial(_from_timm, tag="ra_in1k"),
    "unet": partial(_with_random_weights, build=UNet, size=128),
    "densenet121": partial(_from_timm, tag="ra_in1k"),
    "resnext50_32x4d": partial(_from_timm, tag="a1h_in1k"),
    "regnet_y_800mf": _from_torchvision,
    "squeezenet1_1": _from_torchvision,
    "shufflenet_v2_x1_0": _from_torchvision,
    "googlenet": partial(_from_torchvision, aux_logits=False, init_weights=False),
}

MAIN_MODELS = tuple(_LOADERS)[:6]
HELD_OUT_MODELS = tuple(_LOADERS)[6:]
MODEL_SETS = {"main": MAIN_MODELS, "held-out": HELD_OUT_MODELS}


def load(name: str) -> Network:
    """The network of that name, from MAIN_MODELS or HELD_OUT_MODELS."""
    return _LOADERS[name](name)


def sqnr(expected: torch.Tensor, actual: torch.Tensor) -> float:
    """Signal to quantization noise, in dB.

    A classifier's logits are centred first. Softmax ignores their common offset, which is large
    enough in the ResNets to pass for 15 dB of signal.
    """
    if expected.dim() == 2:
        expected, actual = (logits - logits.mean(1, keepdim=True) for logits in (expected, actual))
    return float(20 * torch.log10(expected.norm() / (expected - actual).norm()))
