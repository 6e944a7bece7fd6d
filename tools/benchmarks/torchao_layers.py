"""Times one linear layer in bf16 and in torchao's int8wo, int8dq and int4wo, eager and compiled.

On a GPU the calls are replayed as one graph, as `linear ... warm` in tools/gpu/bench.cc does.
No graph can hold eager int8dq, which waits for the GPU in each call, so it is timed by the clock.

Usage: torchao_layers.py [--cpu] TOKENS,OUTPUTS,INPUTS ...
Prints a line of JSON for each case. One that torchao refuses has an error, and the others go on.
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torchao import quantization

CALLS = 32
TIMED_RUNS = 15
CONFIGS: dict[str, Callable[[], Any] | None] = {
    "bf16": None,
    "int8wo": quantization.Int8WeightOnlyConfig,
    "int8dq": quantization.Int8DynamicActivationInt8WeightConfig,
    # PyTorch's own kernel; the default packing needs another package.
    "int4wo": lambda: quantization.Int4WeightOnlyConfig(int4_packing_format="tile_packed_to_4d"),
}


def seconds_in_graph(calls: Callable[[], None]) -> list[float]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        calls()
    seconds = []
    for _ in range(TIMED_RUNS):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # Keeps the GPU busy while the timed one is launched.
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        seconds.append(start.elapsed_time(stop) / 1e3)
    return seconds


def seconds_on_clock(calls: Callable[[], None], device: str) -> list[float]:
    start = time.perf_counter()
    calls()
    torch.get_device_module(device).synchronize()
    return [time.perf_counter() - start]


def microseconds(scheme: str, shape: str, compiled: bool, device: str) -> float:
    tokens, outputs, inputs = map(int, shape.split(","))
    like = {"device": device, "dtype": torch.bfloat16}
    layer = torch.nn.Sequential(torch.nn.Linear(inputs, outputs, bias=False, **like))
    if config := CONFIGS[scheme]:
        quantization.quantize_(layer, config())
    torch.compiler.reset()
    forward = torch.compile(layer, mode="max-autotune-no-cudagraphs") if compiled else layer
    x = torch.randn(tokens, inputs, **like)

    def calls() -> None:
        for _ in range(CALLS):
            forward(x)

    calls()
    in_graph = device == "cuda" and (compiled or scheme != "int8dq")
    seconds = seconds_in_graph(calls) if in_graph else seconds_on_clock(calls, device)
    return statistics.median(seconds) * 1e6 / CALLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("shapes", nargs="+", metavar="TOKENS,OUTPUTS,INPUTS")
    arguments = parser.parse_args()
    device = "cpu" if arguments.cpu else "cuda"
    torch.set_grad_enabled(False)
    failed = False
    for compiled, shape, scheme in itertools.product([False, True], arguments.shapes, CONFIGS):
        result: dict[str, object] = {"case": f"torchao {scheme} {shape}", "compiled": compiled}
        try:
            result["microseconds"] = microseconds(scheme, shape, compiled, device)
        except (RuntimeError, AssertionError, ImportError, ValueError) as error:
            result["error"] = str(error)[:300]
            failed = True
        print(json.dumps(result), flush=True)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
