#!/usr/bin/env bash
# No kernel spills a register, on any architecture that is built. No product declares more shared
# memory than product_plan.cc leaves beside its ring.
set -euo pipefail

awk '
  /Compiling entry function/ { kernel = $0 }
  /bytes spill stores/ {
    ++kernels
    if ($0 !~ / 0 bytes spill stores, 0 bytes spill loads/) { print kernel; print; ++spilling }
  }
  kernel ~ /7ProductE/ && match($0, /[0-9]+ bytes smem/) && substr($0, RSTART) + 0 > 1024 {
    print kernel; print; ++crowded
  }
  END {
    print kernels + 0 " kernels, " spilling + 0 " of them spill"
    exit kernels == 0 || spilling > 0 || crowded > 0
  }
' runtime/cuda/kernels/*.cu.txt
