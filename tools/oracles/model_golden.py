"""Writes tiny seeded Hugging Face models, with what transformers and PyTorch compute on them.

Usage: python tools/oracles/model_golden.py [TESTDATA_DIR]
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoModelForCausalLM,
    Gemma3TextConfig,
    Gemma4TextConfig,
    GenerationConfig,
    GPT2Config,
    GraniteConfig,
    GraniteMoeHybridConfig,
    Lfm2Config,
    Lfm3Config,
    LlamaConfig,
    Ministral3Config,
    MistralConfig,
    Phi3Config,
    PreTrainedConfig,
    PreTrainedModel,
    Qwen2Config,
    Qwen3_5TextConfig,
    Qwen3Config,
    SmolLM3Config,
)

Tensors = dict[str, torch.Tensor]

VOCABULARY = 300
END_OF_TEXT = "<|endoftext|>"
END_OF_TEXT_ID = 0
CONTEXT = 40
PROMPT_LENGTH = 8
GREEDY_LENGTH = 12
MIN_GREEDY_MARGIN = 0.05
MIN_DISTINCT_GREEDY_TOKENS = 8
MAX_NORM = 1.0

CORPUS = """\
The foundry stands at the bend of the river, and the first shift lights the furnace before the sun
is up. Scrap comes in on barges. It is sorted, weighed and cut, and then it waits in the yard until
there is room for it in the fire.

When the metal runs clear, the workers tilt the ladle and fill the moulds one after another. Nobody
hurries. An ingot that is poured too fast holds bubbles, and one that cools too soon will crack
under the hammer, so they watch the colour and count the minutes.

In the evening the clerk stamps a number on each bar and writes its weight in the book. There were
128 of them on Monday and 64 on Tuesday. "It isn't much," she says, "but they're all the same size,
and they will fit on the train."
"""

GPT2_MODULES = {
    "wte": "embed_tokens",
    "wpe": "embed_positions",
    "ln_f": "norm",
    "ln_1": "input_layernorm",
    "ln_2": "post_attention_layernorm",
    "attn.c_proj": "self_attn.o_proj",
    "mlp.c_fc": "mlp.up_proj",
    "mlp.c_proj": "mlp.down_proj",
}

LFM_MODULES = {
    "operator_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "post_ffn_norm": "mlp.output_norm",
    "self_attn.q_layernorm": "self_attn.q_norm",
    "self_attn.k_layernorm": "self_attn.k_norm",
    "self_attn.out_proj": "self_attn.o_proj",
    "feed_forward.w1": "mlp.gate_proj",
    "feed_forward.w3": "mlp.up_proj",
    "feed_forward.w2": "mlp.down_proj",
}

STORED_ENDS = {
    "embedding_norm.weight": "norm.weight",
    "A_log": "decay.weight",
    "layer_scalar": "layer_scalar.weight",
    "dt_bias": "decay.bias",
}


def train_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.ByteLevel(add_prefix_space=False, trim_offsets=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=[END_OF_TEXT],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    return tokenizer


def llama_config() -> LlamaConfig:
    return LlamaConfig(
        num_hidden_layers=2,
        hidden_size=64,
        num_attention_heads=4,
        num_key_value_heads=2,
        intermediate_size=96,
        vocab_size=VOCABULARY,
        max_position_embeddings=128,
        rope_parameters={"rope_type": "default", "rope_theta": 50000.0},
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
        bos_token_id=END_OF_TEXT_ID,
        eos_token_id=END_OF_TEXT_ID,
    )


def variant_configs() -> dict[str, PreTrainedConfig]:
    """Between them: each kind of RoPE scaling, and windows far shorter than the golden text."""
    sizes: dict[str, Any] = {
        "num_hidden_layers": 2,
        "hidden_size": 32,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "intermediate_size": 64,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 128,
        "bos_token_id": END_OF_TEXT_ID,
        "eos_token_id": END_OF_TEXT_ID,
    }
    stretched = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 32}
    llama3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    return {
        "tiny_llama3": LlamaConfig(**sizes, head_dim=16, rope_parameters=stretched | llama3),
        "tiny_mistral": MistralConfig(
            **sizes,
            sliding_window=7,
            rope_parameters={"rope_type": "linear", "rope_theta": 10000.0, "factor": 2.0},
        ),
        "tiny_qwen2": Qwen2Config(
            **sizes, use_sliding_window=True, sliding_window=11, max_window_layers=1
        ),
        "tiny_qwen3": Qwen3Config(
            **sizes, head_dim=16, rope_parameters=stretched | {"rope_type": "yarn"}
        ),
        "tiny_granite": GraniteConfig(
            **sizes,
            embedding_multiplier=3.0,
            attention_multiplier=0.25,
            residual_multiplier=0.75,
            logits_scaling=1.5,
            attention_bias=True,
            mlp_bias=True,
        ),
        # Its fourth block has no RoPE.
        "tiny_smollm3": SmolLM3Config(**sizes | {"num_hidden_layers": 4}, pad_token_id=None),
        # Its sixth block sees all positions.
        "tiny_gemma3": Gemma3TextConfig(
            **sizes | {"num_hidden_layers": 6, "intermediate_size": 32},
            head_dim=16,
            query_pre_attn_scalar=16,
            sliding_window=7,
            rope_parameters={
                "sliding_attention": {"rope_type": "default", "rope_theta": 10000.0},
                "full_attention": {"rope_type": "linear", "rope_theta": 500.0, "factor": 2.0},
            },
        ),
        "tiny_granite4": GraniteMoeHybridConfig(
            **sizes | {"intermediate_size": 8},
            shared_intermediate_size=64,
            num_local_experts=0,
            layer_types=["attention"] * 2,
            position_embedding_type="rope",
            mamba_n_heads=1,
            embedding_multiplier=3.0,
            attention_multiplier=0.25,
            residual_multiplier=0.75,
            logits_scaling=1.5,
        ),
        "tiny_ministral3": Ministral3Config(
            **sizes,
            head_dim=16,
            pad_token_id=None,
            rope_parameters={
                "rope_type": "yarn",
                "rope_theta": 500.0,
                "factor": 8.0,
                "original_max_position_embeddings": 16,
                "mscale": 1.0,
                "mscale_all_dim": 1.0,
                "llama_4_scaling_beta": 0.3,
            },
        ),
        # The greedy text starts as a short sequence, and ends as a long one.
        "tiny_phi3": Phi3Config(
            **sizes,
            pad_token_id=None,
            original_max_position_embeddings=16,
            rope_parameters={
                "rope_type": "longrope",
                "rope_theta": 500.0,
                "partial_rotary_factor": 0.75,
                "short_factor": [1.0, 1.1, 1.3],
                "long_factor": [1.5, 3.0, 8.0],
            },
        ),
        # Its MLP's width comes to 64.
        "tiny_lfm2": Lfm2Config(
            **sizes | {"num_hidden_layers": 3, "intermediate_size": 80},
            block_multiple_of=32,
            layer_types=["full_attention", "conv", "conv"],
        ),
        "tiny_lfm3": Lfm3Config(
            **sizes | {"num_hidden_layers": 4, "intermediate_size": 32},
            head_dim=16,
            pad_token_id=None,
            sliding_window=7,
            layer_types=["conv", "sliding_attention", "full_attention", "conv"],
        ),
        "tiny_qwen35": Qwen3_5TextConfig(
            **sizes | {"num_hidden_layers": 3, "intermediate_size": 32},
            head_dim=16,
            linear_num_key_heads=2,
            linear_num_value_heads=4,
            linear_key_head_dim=32,
            linear_value_head_dim=32,
            layer_types=["linear_attention", "full_attention", "linear_attention"],
        ),
        # Its last three blocks attend to the keys and values of the first two.
        "tiny_gemma4": Gemma4TextConfig(
            **sizes | {"num_hidden_layers": 5, "intermediate_size": 32},
            head_dim=16,
            global_head_dim=32,
            sliding_window=7,
            layer_types=[
                f"{kind}_attention" for kind in ("sliding", "full", "sliding", "sliding", "full")
            ],
            num_kv_shared_layers=3,
            use_double_wide_mlp=True,
            hidden_size_per_layer_input=32,
            vocab_size_per_layer_input=VOCABULARY,
            final_logit_softcapping=4.0,
            pad_token_id=None,
        ),
    }


def gpt2_config() -> GPT2Config:
    return GPT2Config(
        n_layer=2,
        n_embd=72,
        n_head=3,
        n_inner=100,
        vocab_size=VOCABULARY,
        n_positions=64,
        attn_pdrop=0.0,
        embd_pdrop=0.0,
        resid_pdrop=0.0,
        summary_first_dropout=0.0,
        bos_token_id=END_OF_TEXT_ID,
        eos_token_id=END_OF_TEXT_ID,
    )


def canonical_gpt2(tensors: Tensors) -> Tensors:
    """Gives GPT-2's tensors Llama's names and layout: [out, in], with q, k and v apart."""
    result: Tensors = {}
    for name, tensor in tensors.items():
        module, kind = name.removeprefix("transformer.").rsplit(".", 1)
        prefix = "model"
        if module.startswith("h."):
            _, layer, module = module.split(".", 2)
            prefix = f"model.layers.{layer}"
            if tensor.dim() == 2:
                tensor = tensor.T
        if module == "attn.c_attn":
            for letter, third in zip("qkv", tensor.chunk(3), strict=True):
                result[f"{prefix}.self_attn.{letter}_proj.{kind}"] = third
        else:
            result[f"{prefix}.{GPT2_MODULES[module]}.{kind}"] = tensor
    return result


def canonical_of(config: PreTrainedConfig) -> Callable[[Tensors], Tensors]:
    """Gives Llama's names to the layers that a family names otherwise, or stacks."""
    halves = {"mlp.gate_proj": 1, "mlp.up_proj": 1}
    keys = config.num_key_value_heads
    thirds = {"self_attn.q_proj": config.num_attention_heads}
    thirds |= {"self_attn.k_proj": keys, "self_attn.v_proj": keys}
    shares = {
        "self_attn.qkv_proj": thirds,
        "mlp.gate_up_proj": halves,
        "shared_mlp.input_linear": halves,
        "shared_mlp.output_linear": {"mlp.down_proj": 1},
    }
    if isinstance(config, Gemma3TextConfig | Gemma4TextConfig):
        shares |= {
            "post_attention_layernorm": {"self_attn.output_norm": 1},
            "pre_feedforward_layernorm": {"post_attention_layernorm": 1},
            "post_feedforward_layernorm": {"mlp.output_norm": 1},
        }

    shares |= {stored: {own: 1} for stored, own in LFM_MODULES.items()}

    def canonical(tensors: Tensors) -> Tensors:
        result: Tensors = {}
        for name, tensor in tensors.items():
            for theirs, ours in STORED_ENDS.items():
                name = name.replace(theirs, ours)
            if "post_operator_norm" in name:
                attends = config.layer_types[int(name.split(".")[2])] != "conv"
                name = name.replace(
                    "post_operator", "self_attn.output" if attends else "conv.output"
                )
            tensor = tensor.squeeze(1) if tensor.dim() == 3 else tensor
            stored = name.split(".", 3)[-1].removesuffix(".weight")
            parts = shares.get(stored, {stored: 1})
            rows = [len(tensor) * share // sum(parts.values()) for share in parts.values()]
            for part, piece in zip(parts, tensor.split(rows), strict=True):
                result[name.replace(stored, part)] = piece
        return result

    return canonical


def gain_offset(model: PreTrainedModel, name: str) -> float:
    """What the model adds to this parameter, if it is a norm's weight, to get its gain."""
    adds_one = isinstance(model.config, Gemma3TextConfig | Qwen3_5TextConfig)
    return float(adds_one and name.endswith("norm.weight") and ".linear_attn." not in name)


def randomize(model: PreTrainedModel, generator: torch.Generator) -> None:
    """Replaces the usual start, whose unit gains, zero biases and flat attention hide mistakes."""
    for name, parameter in model.named_parameters():
        if parameter.dim() == 1 and name.endswith(".weight"):
            parameter.data.normal_(1.0 - gain_offset(model, name), 0.2, generator=generator)
        else:
            parameter.data.normal_(0.0, 0.15, generator=generator)
    if not isinstance(model.config, Gemma4TextConfig):
        return
    for name, tensor in model.state_dict().items():
        if name.endswith("layer_scalar"):
            tensor.uniform_(0.5, 1.0, generator=generator)
        # Its scores are not divided, so these gains set their size, as in the real models.
        if name.endswith("k_norm.weight"):
            tensor /= len(tensor) ** 0.5


def greedy(model: PreTrainedModel, prompt: torch.Tensor) -> tuple[list[int], float]:
    """Returns the continuation, and the smallest lead of a chosen logit over the runner-up."""
    sequence = prompt.tolist()
    margins = []
    for _ in range(GREEDY_LENGTH):
        best = model(torch.tensor([sequence])).logits[0, -1].topk(2)
        sequence.append(int(best.indices[0]))
        margins.append(float(best.values[0] - best.values[1]))
    return sequence[len(prompt) :], min(margins)


def inference_golden(model: PreTrainedModel, generator: torch.Generator) -> Tensors:
    """Draws tokens until their continuation is varied, clear of ties and free of the stop token."""
    with torch.no_grad():
        for _ in range(200):
            tokens = torch.randint(1, VOCABULARY, (2, CONTEXT + 1), generator=generator)
            continuation, margin = greedy(model, tokens[0, :PROMPT_LENGTH])
            if (
                margin >= MIN_GREEDY_MARGIN
                and END_OF_TEXT_ID not in continuation
                and len(set(continuation)) >= MIN_DISTINCT_GREEDY_TOKENS
            ):
                return {
                    "tokens": tokens.int(),
                    "logits": model(tokens[:1, :CONTEXT]).logits[0],
                    "greedy": torch.tensor(continuation, dtype=torch.int32),
                }
    raise SystemExit("no prompt has a usable greedy continuation; change the seed")


def training_golden(
    model: PreTrainedModel, tokens: torch.Tensor, canonical: Callable[[Tensors], Tensors]
) -> Tensors:
    """Takes one clipped AdamW step, and records every gradient and the first block's update."""

    def record(prefix: str, tensors: Tensors) -> Tensors:
        return {
            f"{prefix}.{name}": tensor.detach().clone(memory_format=torch.contiguous_format)
            for name, tensor in canonical(tensors).items()
            if prefix == "gradient" or ".layers." not in name or ".layers.0." in name
        }

    # Ingot never trains this table.
    parameters = {n: p for n, p in model.named_parameters() if "embed_tokens_per_layer" not in n}
    logits = model(tokens[:, :-1]).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    gradients = record("gradient", {name: p.grad for name, p in parameters.items()})

    norm = torch.nn.utils.clip_grad_norm_(parameters.values(), MAX_NORM)
    if norm <= MAX_NORM:
        raise SystemExit(f"a gradient of norm {norm} is not clipped; lower MAX_NORM")
    groups = [
        {"params": [p for p in parameters.values() if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in parameters.values() if p.dim() < 2], "weight_decay": 0.0},
    ]
    torch.optim.AdamW(groups, lr=1e-3, betas=(0.9, 0.95), eps=1e-4).step()
    for name, parameter in parameters.items():
        parameter.data += gain_offset(model, name)
    return {
        "loss": loss.detach().reshape(1),
        "gradient_norm": norm.reshape(1),
        "max_norm": torch.tensor([MAX_NORM]),
        **gradients,
        **record("updated", parameters),
    }


def write_model(
    folder: Path,
    config: PreTrainedConfig,
    *,
    seed: int,
    dtype: torch.dtype,
    max_shard_size: str,
    canonical: Callable[[Tensors], Tensors],
) -> None:
    generator = torch.Generator().manual_seed(seed)
    model = AutoModelForCausalLM.from_config(config)
    randomize(model, generator)
    model.generation_config = GenerationConfig(
        bos_token_id=END_OF_TEXT_ID, eos_token_id=END_OF_TEXT_ID
    )
    model.to(dtype).save_pretrained(folder, max_shard_size=max_shard_size)
    train_tokenizer().save(str(folder / "tokenizer.json"))

    # Read the folder back, so that the results belong to the weights as they were rounded.
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    golden = inference_golden(model, generator)
    golden |= training_golden(model, golden["tokens"].long(), canonical)
    save_file(golden, folder / "golden.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "testdata", nargs="?", type=Path, default=Path(__file__).resolve().parents[2] / "testdata"
    )
    testdata = parser.parse_args().testdata
    torch.set_num_threads(1)  # Float sums vary with the thread count.
    write_model(
        testdata / "tiny_llama",
        llama_config(),
        seed=1,
        dtype=torch.bfloat16,
        max_shard_size="100KB",
        canonical=dict,
    )
    write_model(
        testdata / "tiny_gpt2",
        gpt2_config(),
        seed=2,
        dtype=torch.float32,
        max_shard_size="1GB",
        canonical=canonical_gpt2,
    )
    for seed, (name, config) in enumerate(variant_configs().items(), start=3):
        write_model(
            testdata / name,
            config,
            seed=seed,
            dtype=torch.bfloat16,
            max_shard_size="1GB",
            canonical=canonical_of(config),
        )


if __name__ == "__main__":
    main()
