"""Small networks that hold the structures of real ones."""

import torch
from torch import nn
from torch.nn import functional


def block(inp, out, kernel=3, *after, **options):
    options.setdefault("padding", kernel // 2)
    return nn.Sequential(nn.Conv2d(inp, out, kernel, **options), nn.BatchNorm2d(out), *after)


class Residual(nn.Module):
    shape = (2, 3, 16, 16)

    def __init__(self):
        super().__init__()
        self.stem = block(3, 8, 3, nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
        self.body = nn.Sequential(block(8, 8, 3, nn.ReLU6(inplace=True), groups=8), block(8, 8, 1))
        self.relu = nn.ReLU(inplace=True)
        self.head = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(inplace=True), nn.Linear(8, 5)
        )

    def forward(self, x):
        x = self.stem(x)
        y = self.body(x)
        y += x
        return self.head(self.relu(y))


class Mobile(nn.Module):
    """Smooth activations, squeeze and excitation, and a channel shuffle."""

    shape = (2, 3, 12, 12)

    def __init__(self):
        super().__init__()
        self.stem = block(3, 8, 3, nn.Hardswish(inplace=True))
        self.depthwise = block(8, 8, 3, nn.SiLU(inplace=True), groups=8)
        self.gate = nn.Sequential(nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.branch = block(4, 4, 1, nn.ReLU())
        self.last = nn.Conv2d(8, 6, 1)

    def forward(self, x):
        x = self.depthwise(self.stem(x))
        x = x * self.gate(x.mean((2, 3), keepdim=True))
        kept, changed = x.chunk(2, dim=1)
        x = torch.cat((kept, self.branch(changed)), dim=1)
        batch, _, height, width = x.shape
        x = x.view(batch, 2, 4, height, width).transpose(1, 2).contiguous()
        return self.last(x.view(batch, 8, height, width)).mean((2, 3))


class UNet(nn.Module):
    shape = (1, 3, 16, 16)

    def __init__(self):
        super().__init__()
        self.down = block(3, 4, 3, nn.ReLU())
        self.middle = block(4, 8, 3, nn.LeakyReLU(0.1))
        self.up = nn.ConvTranspose2d(8, 4, 3, stride=2, padding=1, output_padding=1)
        self.merge = nn.Conv2d(16, 4, 3, padding=1, padding_mode="reflect")
        self.last = nn.Conv2d(4, 2, 4, padding="same")

    def forward(self, x):
        skip = self.down(x)
        low = self.middle(functional.max_pool2d(skip, 2))
        smooth = functional.interpolate(low, scale_factor=2.0, mode="bilinear")
        x = self.merge(torch.cat((skip, self.up(low), smooth), dim=1))
        return self.last(functional.interpolate(x, scale_factor=2.0)).sigmoid()


class Audio(nn.Sequential):
    shape = (2, 2, 40)

    def __init__(self):
        super().__init__(
            *(nn.Conv1d(2, 8, 5, stride=2), nn.ReLU(), nn.MaxPool1d(2)),
            *(nn.Conv1d(8, 8, 4, padding="same", dilation=3), nn.GELU()),
            *(nn.ConvTranspose1d(8, 4, 2, stride=2), nn.AvgPool1d(2), nn.Conv1d(4, 3, 1)),
        )


class Video(nn.Sequential):
    shape = (1, 2, 4, 8, 8)

    def __init__(self):
        super().__init__(
            *(nn.Conv3d(2, 4, 3, padding=1), nn.BatchNorm3d(4), nn.ReLU(), nn.MaxPool3d(2)),
            *(nn.Conv3d(4, 6, (1, 3, 3), padding=(0, 1, 1)), nn.AdaptiveAvgPool3d(1)),
        )


class Shared(nn.Module):
    shape = (1, 4, 6, 6)

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1)

    def forward(self, x):
        return self.conv(self.conv(self.conv(x)).tanh())


def build(net):
    """Return a net whose BatchNorms do something, and an input for it."""
    torch.manual_seed(0)
    model = net().eval()
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            nn.init.normal_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, 0.3, 0.5)
            nn.init.normal_(layer.running_mean, 0.0, 0.2)
    return model, (torch.randn(net.shape),)
