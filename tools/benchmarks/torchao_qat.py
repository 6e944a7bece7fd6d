"""Times whole steps of torchao's 8da4w QAT with cross-entropy, under bf16 autocast.

On a GPU, the shape is that of `qat 1b` in tools/gpu/bench.cc, with f32 and then with bf16 weights.
With --cpu it is SmolLM2-135M's, with f32 weights.

Usage: torchao_qat.py [--cpu] [--f32] [--steps N] [--compile] BATCH,CONTEXT ...
Prints a line of JSON for each case.
"""

import argparse
import json
import resource
import time

import torch
from torchao.quantization import quantize_
from torchao.quantization.qat import IntxFakeQuantizeConfig, QATConfig
from transformers import LlamaConfig, LlamaForCausalLM

WARM_STEPS = 2
CONFIGS = {
    "cuda": LlamaConfig(
        vocab_size=128256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=True,
        use_cache=False,
    ),
    "cpu": LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
        use_cache=False,
    ),
}


def prepared_model(device: str, dtype: torch.dtype, compiled: bool) -> LlamaForCausalLM:
    with torch.device(device):
        model = LlamaForCausalLM(CONFIGS[device]).to(dtype)
    # As in torchtune, the tied head stays in float, which is less work than Ingot's int8 one.
    quantize_(
        model.model,
        QATConfig(
            activation_config=IntxFakeQuantizeConfig(torch.int8, "per_token", is_symmetric=False),
            weight_config=IntxFakeQuantizeConfig(torch.int4, group_size=32),
            step="prepare",
        ),
    )
    for layer in model.model.layers if compiled else []:
        layer.compile(dynamic=False)
    return model


def speed_of(
    model: LlamaForCausalLM, batch: int, context: int, autocast: bool, timed: int
) -> float:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, weight_decay=0, fused=True)
    device = model.device.type

    def run(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            tokens = torch.randint(model.config.vocab_size, (batch, context), device=device)
            with torch.autocast(device, torch.bfloat16, enabled=autocast):
                loss = model(tokens, labels=tokens).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
        torch.get_device_module(device).synchronize()
        return time.perf_counter() - start

    run(WARM_STEPS)
    return timed * batch * context / run(timed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--f32", action="store_true", help="without autocast")
    parser.add_argument("--steps", type=int, default=7, help="to time, after two that warm up")
    parser.add_argument("--compile", action="store_true", help="torch.compile each block")
    parser.add_argument("sizes", nargs="+", metavar="BATCH,CONTEXT")
    arguments = parser.parse_args()
    device = "cpu" if arguments.cpu else "cuda"
    # torchao's rounding is compiled for each shape, and past this limit would silently run eager.
    torch._dynamo.config.recompile_limit = 256
    for dtype in [torch.float32] if arguments.cpu else [torch.float32, torch.bfloat16]:
        model = prepared_model(device, dtype, arguments.compile)
        for size in arguments.sizes:
            batch, context = map(int, size.split(","))
            result = {
                "case": f"torchao qat {batch} {context}",
                "weights": str(dtype),
                "compiled": arguments.compile,
                "tokens_per_s": speed_of(model, batch, context, not arguments.f32, arguments.steps),
                "peak_memory_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
            }
            if not arguments.cpu:
                result["peak_gpu_bytes"] = torch.cuda.max_memory_allocated()
                torch.cuda.reset_peak_memory_stats()
            print(json.dumps(result), flush=True)
        del model


if __name__ == "__main__":
    main()
