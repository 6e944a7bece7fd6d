#!/usr/bin/env bash
# No kernel spills a register, on any architecture that is built.
set -euo pipefail

awk '
  /Compiling entry function/ { kernel = $0 }
  /bytes spill stores/ {
    ++kernels
    if ($0 !~ / 0 bytes spill stores, 0 bytes spill loads/) { print kernel; print; ++spilling }
  }
  END { print kernels + 0 " kernels, " spilling + 0 " of them spill"; exit kernels == 0 || spilling > 0 }
' runtime/cuda/kernels/*.cu.txt
