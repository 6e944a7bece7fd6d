"""Times one linear layer in Ingot and in PyTorch by turns, and prints the median ratios.

Usage: python tools/benchmarks/torchao_linear.py INGOT_BINARY

The layer is bf16 with a bias, at (M, N, K) = (20, 2048, 2048), on two threads.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable

import torch
from torchao import quantization
from torchao.prototype.quantization.int4 import PrototypeInt4WeightOnlyConfig

ROWS = 20
WIDTH = 2048
THREADS = 2
PAIRS = 5
SECONDS_PER_RUN = 0.3

Layer = Callable[[torch.Tensor], torch.Tensor]


def layer_in(config: object | None) -> torch.nn.Module:
    layer = torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH, dtype=torch.bfloat16))
    if config is not None:
        quantization.quantize_(layer, config)
    return layer


def microseconds(layer: Layer, inputs: torch.Tensor) -> float:
    layer(inputs)
    times: list[float] = []
    while sum(times) < SECONDS_PER_RUN:
        start = time.perf_counter()
        layer(inputs)
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def ingot_microseconds(binary: str, scheme: str) -> float:
    command = [binary, "bench", "linear", "--shape", f"{ROWS},{WIDTH},{WIDTH}", "--scheme", scheme]
    output = subprocess.check_output([*command, "--threads", str(THREADS), "--json"])
    return float(json.loads(output)["microseconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ingot_binary")
    binary = parser.parse_args().ingot_binary
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    inputs = torch.randn(ROWS, WIDTH, dtype=torch.bfloat16)
    for scheme, config in {
        "int8dq": quantization.Int8DynamicActivationInt8WeightConfig(),
        "int8wo": quantization.Int8WeightOnlyConfig(),
        "int4wo": PrototypeInt4WeightOnlyConfig(group_size=128),
    }.items():
        torch.compiler.reset()
        peers: dict[str, Layer] = {
            "eager": layer_in(config),
            "compiled": torch.compile(layer_in(config)),
            "bf16": layer_in(None),
        }
        ours = []
        theirs: dict[str, list[float]] = {name: [] for name in peers}
        for _ in range(PAIRS):
            ours.append(ingot_microseconds(binary, scheme))
            for name, layer in peers.items():
                theirs[name].append(microseconds(layer, inputs))
        print(f"{scheme}: Ingot takes {statistics.median(ours):.0f} us")
        for name, times in theirs.items():
            ratios = [their / our for their, our in zip(times, ours, strict=True)]
            print(
                f"  {name:9}{statistics.median(times):7.0f} us, {statistics.median(ratios):.2f} "
                f"times as long ({min(ratios):.2f} to {max(ratios):.2f})"
            )


if __name__ == "__main__":
    main()
