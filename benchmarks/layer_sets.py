"""The layers that are timed: one per class that guides tuning, and a set held out from it."""

from benchmarks.layer import Layer

MAIN_LAYERS = (
    Layer(128, 128, size=28, kernel=3),
    Layer(512, 512, size=7, kernel=3),
    Layer(128, 256, size=28, kernel=3, stride=2),
    Layer(256, 1024, size=14, kernel=1),
    Layer(24, 144, size=56, kernel=1),
    Layer(144, 144, size=56, kernel=3, groups=144),
    Layer(240, 240, size=28, kernel=5, groups=240),
    Layer(3, 64, size=224, kernel=7, stride=2),
    Layer(3, 32, size=224, kernel=3, stride=2),
    Layer(128, 128, size=56, kernel=3, groups=32),
)

HELD_OUT_LAYERS = (
    # From ResNets and MobileNets.
    Layer(64, 64, size=56, kernel=3),
    Layer(256, 256, size=14, kernel=3),
    Layer(64, 256, size=56, kernel=1),
    Layer(2048, 512, size=7, kernel=1),
    Layer(256, 512, size=56, kernel=1, stride=2),
    Layer(32, 16, size=112, kernel=1),
    Layer(144, 24, size=56, kernel=1),
    Layer(96, 96, size=112, kernel=3, stride=2, groups=96),
    Layer(960, 960, size=7, kernel=5, groups=960),
    Layer(256, 256, size=28, kernel=3, groups=32),
    # Odd channel counts and sizes.
    Layer(37, 53, size=45, kernel=3),
    Layer(100, 75, size=33, kernel=3, stride=2),
    Layer(58, 58, size=27, kernel=1),
    Layer(333, 171, size=19, kernel=1),
    Layer(58, 58, size=27, kernel=3, groups=58),
    Layer(1, 20, size=150, kernel=5),
    # Dilated, larger, and long enough to show how two threads scale.
    Layer(128, 128, size=33, kernel=3, dilation=2),
    Layer(192, 192, size=33, kernel=3, dilation=2, groups=192),
    Layer(48, 64, size=35, kernel=5),
    Layer(96, 96, size=28, kernel=7, groups=96),
    Layer(128, 128, size=112, kernel=3),
    Layer(512, 512, size=56, kernel=1),
)

LAYER_SETS = {"main": MAIN_LAYERS, "held-out": HELD_OUT_LAYERS}

TINY_LAYER = Layer(8, 8, size=4, kernel=3)
