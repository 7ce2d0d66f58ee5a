"""ResNet-50's convolutions at batch 64 on a GPU, beside cuDNN's channels-last float16."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F

from benchmarks.layer import Layer, QuantizedLayer
from benchmarks.options import Options
from benchmarks.report import OURS, Table, comparison
from benchmarks.timing import Runner, take_turns

BATCH = 64
PEER = "cuDNN float16"
_TITLE = f"ResNet-50's layers at batch {BATCH} on CUDA"
# In each timed run, so that waiting for the GPU at its end counts for little.
_CALLS = 20


def resnet50_layers() -> Counter[Layer]:
    """How often each shape occurs."""
    layers = [Layer(3, 64, size=224, kernel=7, stride=2)]
    channels, size = 64, 56
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for index in range(blocks):
            stride = 2 if index == 0 and width > 64 else 1
            if index == 0:
                layers.append(Layer(channels, 4 * width, size, kernel=1, stride=stride))
            layers += [
                Layer(channels, width, size, kernel=1),
                Layer(width, width, size, kernel=3, stride=stride),
                Layer(width, 4 * width, size // stride, kernel=1),
            ]
            channels, size = 4 * width, size // stride
    return Counter(layers)


def run(options: Options) -> Iterator[Table]:
    if not torch.cuda.is_available():
        yield Table(_TITLE, notes=["Not measured: there is no GPU."])
        return
    counts = {layer: n for layer, n in resnet50_layers().items() if options.selects(str(layer))}
    times: dict[str, dict[str, dict[str, float]]] = {"in a CUDA graph": {}, "eager": {}}
    failures = []
    for layer in counts:
        runners, expected = _runners(QuantizedLayer(layer))
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            if not (runners[OURS]() == expected).all():
                failures.append(f"{layer} differs from the CPU's bytes")
            for mode, repeated in zip(times, (_replayed, _eager), strict=True):
                calls = {name: repeated(runner) for name, runner in runners.items()}
                seconds = take_turns(calls, effort=options.effort)
                times[mode][str(layer)] = {name: each / _CALLS for name, each in seconds.items()}
    for mode, cases in times.items() if counts else ():
        table = comparison(f"{_TITLE}, {mode}", cases, peers=[PEER])
        ours, peer = (
            sum(n * cases[str(layer)][name] for layer, n in counts.items()) for name in (OURS, PEER)
        )
        table.notes.append(
            f"Weighted by how often each occurs: {peer / ours:.2f}x, "
            f"on {torch.cuda.get_device_name()}."
        )
        table.failures += failures
        yield table


def _runners(data: QuantizedLayer) -> tuple[dict[str, Runner], torch.Tensor]:
    """Both calls on a batch of one repeated image, and that image's result on the CPU."""
    image = data.input.view(torch.int8) ^ -128
    batch = image.cuda().repeat(BATCH, 1, 1, 1).contiguous(memory_format=torch.channels_last)
    arguments = [
        value.cuda() if isinstance(value, torch.Tensor) else value
        for value in data.operator_arguments(batch)
    ]
    weight = data.weight.cuda().half().contiguous(memory_format=torch.channels_last)
    # PyTorch would add a bias in a second kernel, so the peer is spared it.
    runners = {
        OURS: partial(torch.ops.fused_quant.convolution.default, *arguments),
        PEER: partial(F.conv2d, batch.half() / 128, weight / 128, None, *data.layer.geometry),
    }
    return runners, torch.ops.fused_quant.convolution(*data.operator_arguments(image)).cuda()


def _eager(runner: Runner) -> Runner:
    def run_and_wait() -> None:
        for _ in range(_CALLS):
            runner()
        torch.cuda.synchronize()

    return run_and_wait


def _replayed(runner: Runner) -> Runner:
    _eager(runner)()  # Compiling and tuning cannot be captured.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(_CALLS):
            runner()

    def replay_and_wait() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay_and_wait
