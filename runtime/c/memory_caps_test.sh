#!/usr/bin/env bash
# Runs capped_host.c on float and quantized models, linked and through dlopen. Any output is a failure.
set -euo pipefail

quietly() {
  local printed
  if ! printed=$("$@" 2>&1) || [[ -n $printed ]]; then echo "$*: $printed" >&2 && exit 1; fi
}

runtime/c/write_f32_model "$TEST_TMPDIR/f32.ingot"
for model in testdata/{tiny_chat.ingot,tiny_llama} "$TEST_TMPDIR/f32.ingot"; do
  quietly runtime/c/linked_capped_host "$model"
  for library in runtime/libingot{,_lean}.so; do quietly runtime/c/capped_host "$model" "$library"; done
done
