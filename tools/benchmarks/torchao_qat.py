"""Times torchao's 8da4w QAT on a GPU, on the shape and the step of `qat 1b` in tools/gpu/bench.cc.

Usage: torchao_qat.py [--compile] BATCH,CONTEXT ...   Prints a line of JSON for each size and dtype.
"""

import argparse
import json
import time

import torch
from torchao.quantization import quantize_
from torchao.quantization.qat import IntxFakeQuantizeConfig, QATConfig
from transformers import LlamaConfig, LlamaForCausalLM

WARM_STEPS = 2
TIMED_STEPS = 7
CONFIG = LlamaConfig(
    vocab_size=128256,
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    tie_word_embeddings=True,
    use_cache=False,
)


def prepared_model(dtype: torch.dtype, compiled: bool) -> LlamaForCausalLM:
    with torch.device("cuda"):
        model = LlamaForCausalLM(CONFIG).to(dtype)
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


def tokens_per_second(model: LlamaForCausalLM, batch: int, context: int) -> float:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, weight_decay=0, fused=True)

    def run(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            tokens = torch.randint(CONFIG.vocab_size, (batch, context), device="cuda")
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(tokens, labels=tokens).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    run(WARM_STEPS)
    return TIMED_STEPS * batch * context / run(TIMED_STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="torch.compile each block")
    parser.add_argument("sizes", nargs="+", metavar="BATCH,CONTEXT")
    arguments = parser.parse_args()
    for dtype in (torch.float32, torch.bfloat16):
        model = prepared_model(dtype, arguments.compile)
        for size in arguments.sizes:
            torch.cuda.reset_peak_memory_stats()
            batch, context = map(int, size.split(","))
            result = {
                "case": f"torchao qat {batch} {context}",
                "weights": str(dtype),
                "compiled": arguments.compile,
                "tokens_per_s": tokens_per_second(model, batch, context),
                "peak_gpu_bytes": torch.cuda.max_memory_allocated(),
            }
            print(json.dumps(result), flush=True)
        del model


if __name__ == "__main__":
    main()
