"""Classifies photos with a float model, its q/dq program, and that program on our kernels.

Run it from the repository's root: `make demo`, or `python -m examples.demo --model resnet50`.
"""

import argparse
from functools import partial

import torch
from timm.data import ImageNetInfo

import fused_quant
from benchmarks import models, photos, timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="resnet18", choices=models.MAIN_MODELS[:5])
    network = models.load(parser.parse_args().model)
    if not network.pretrained:
        print(f"{network.name} could not be downloaded, so it runs with random weights.")

    calibration, crops = network.calibration(), network.evaluation()
    print(f"Quantizing {network.name} on {len(calibration)} crops of other photos...", flush=True)
    program = fused_quant.quantize(network.module, [calibration])
    variants = {
        "float": network.module,
        "q/dq": program.module(),
        "fused": fused_quant.compile(program),
    }

    threads = torch.get_num_threads()
    with torch.no_grad():
        logits = {name: model(crops) for name, model in variants.items()}
        runners = {name: partial(model, crops[:1]) for name, model in variants.items()}
        seconds = timing.take_turns(runners, threads)

    if network.pretrained:
        print_labels(logits)
    print(f"\nOne image, {threads} thread(s), {fused_quant.isa()}; agreement on {len(crops)} crops")
    print_comparison(logits, seconds)


def print_labels(logits: dict[str, torch.Tensor]) -> None:
    describe = ImageNetInfo().index_to_description
    print(f"\n{'photo':<20}" + "".join(f"{name:<24}" for name in logits).rstrip())
    # The first crops come one from each photo.
    for row, photo in enumerate(photos.TEST_PHOTOS):
        labels = (describe(int(scores[row].argmax())).split(",")[0] for scores in logits.values())
        print(f"{photo:<20}" + "".join(f"{label:<24}" for label in labels).rstrip())


def print_comparison(logits: dict[str, torch.Tensor], seconds: dict[str, float]) -> None:
    print(f"{'':<8}{'time':>12}{'speed':>9}{'same class as float':>22}{'SQNR':>11}")
    for name, scores in logits.items():
        same = (scores.argmax(1) == logits["float"].argmax(1)).sum()
        agreement = f"{same} of {len(scores)}"
        sqnr = "" if name == "float" else f"{models.sqnr(logits['float'], scores):8.1f} dB"
        speed = seconds["float"] / seconds[name]
        print(f"{name:<8}{seconds[name] * 1e3:9.2f} ms{speed:8.1f}x{agreement:>22}{sqnr}")


if __name__ == "__main__":
    main()
