#!/usr/bin/env bash
# Every verb with --device cuda, on the command as it is linked against the shim.
set -euo pipefail

model=testdata/tiny_llama
work=$TEST_TMPDIR
ingot() { tools/ingot_on_shim "$@" --device cuda --threads 2; }
# expect PATTERN ARGUMENT...: the command succeeds, and its JSON matches.
expect() { ingot "${@:2}" --json | tee /dev/stderr | grep -E "$1" >/dev/null; }

echo "The quick brown fox jumps over the lazy dog, and then it runs back home again." >"$work/text.txt"

expect '"peak_gpu_memory_bytes":[1-9]' qat $model -o "$work/qat.ingot" --steps 2 --batch 1 --context 4 \
  --eval-tokens 4 --data "$work/text.txt" --checkpoint "$work/run"
ingot convert "$work/run" -o "$work/converted.ingot"
cmp "$work/qat.ingot" "$work/converted.ingot"

# The checkpoint goes through the training path, and the file through the runtime's.
scoring=(--data "$work/text.txt" --max-tokens 12)
ingot eval "$work/run" "${scoring[@]}" --save-logits "$work/trained.safetensors"
expect '"kl":0\.[0-9]*[1-9]' eval "$work/qat.ingot" "${scoring[@]}" --chunk 5 --reference $model \
  --save-logits "$work/shipped.safetensors"
cmp "$work/trained.safetensors" "$work/shipped.safetensors"

expect '"peak_gpu_memory_bytes":[1-9]' quantize $model -o "$work/awq.ingot" --scheme int4_awq \
  --data "$work/text.txt" --prompts The --max-tokens 2
expect '"kernel":"cuda/mma_f16"' inspect "$work/awq.ingot"
expect '"tokens":\[[0-9]+,[0-9]+\]' generate "$work/awq.ingot" --prompt The --max-tokens 2
expect '"gpu":"shim"' bench model "$work/qat.ingot" --prefill 2 --decode 2

expect '"scheme":"mixed"' quantize $model -o "$work/default.ingot" --data "$work/text.txt" --calib-size 1 \
  --prompts The --max-tokens 2

# What a GPU could not run afterwards is refused before the work.
echo 'rules { layers: "*" weights: "nf4/32" }' >"$work/nf4.txtpb"
refusal=$(! ingot quantize $model -o "$work/nf4.ingot" --recipe "$work/nf4.txtpb" --method rtn 2>&1)
[[ $refusal == *"nf4/32 weights run only on the CPU"* ]]
