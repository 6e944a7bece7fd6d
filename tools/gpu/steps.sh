# The steps of `run`, with the most telling first. Limits are in seconds.
# shellcheck shell=bash disable=SC2154,SC2034

export INGOT_REQUIRE_GPU=1 TEST_TMPDIR=$scratch PYTHONUNBUFFERED=1
PATH=$PATH:/usr/local/cuda/bin
# What starts Ingot's programs. Python must not meet the libraries that they bring.
ours=(env "LD_LIBRARY_PATH=$PWD/lib")

# An archive of the shim takes every step too, on sizes that it can.
if [[ -e shim ]]; then
  slowness=20
  large=tiny medium=tiny small=tiny tokens="4 2" depth=8 wide=32 narrow=32 rows=(1 2) batches=("1 4")
  cache=warm # A cold one takes a thousand copies.
else
  large=8b medium=1b small=135m tokens="2048 128" depth=4096 wide=8192 narrow=2048
  rows=(1 2 4 8 16 32 64) batches=("4 256" "4 1024") cache=cold
fi

prepare_machine() {
  local packages wheel
  # cuBLAS and NCCL may exist only inside Python's packages.
  packages=$(timeout 10 python3 -c 'import glob, nvidia
print(*(f for p in nvidia.__path__ for f in sorted(glob.glob(p + "/*/lib"))), sep=":")' 2>/dev/null)
  ours[1]+=${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}:/usr/local/cuda/lib64${packages:+:$packages}
  for wheel in wheels/*.whl; do
    if [[ -e $wheel ]]; then python3 -m zipfile -e "$wheel" "$scratch/site"; fi
  done
  export PYTHONPATH=$scratch/site${PYTHONPATH:+:$PYTHONPATH}
  { uname -a && timeout 10 nvidia-smi; } >>"$folder/log.txt" 2>&1
}

# A fault leaves a process's GPU unusable, so each suite gets its own.
tests() {
  local suite
  step check smoke 15 "${ours[@]}" bin/device_test --gtest_filter=CudaModel.Smoke
  for suite in $("${ours[@]}" bin/device_test --gtest_list_tests | sed -n 's/^Cuda\(.*\)\.$/\1/p'); do
    step check "test-$suite" 45 "${ours[@]}" bin/device_test "--gtest_filter=Cuda$suite.*-*RealModels"
  done
  step check test-real-shapes 60 "${ours[@]}" bin/device_test '--gtest_filter=*RealModels'
}

commands() {
  local model=testdata/tiny_llama cuda=(--device cuda --json) ingot=("${ours[@]}" bin/ingot)
  local training=(--steps 8 --context 32 --eval-tokens 256) calibration=(--calib-size 4)
  if [[ -e shim ]]; then
    training=(--steps 1 --batch 1 --context 4 --eval-tokens 0) calibration=(--method rtn)
  fi
  step check qat 30 "${ingot[@]}" qat $model -o "$scratch/qat.ingot" "${training[@]}" "${cuda[@]}"
  step check quantize 30 "${ingot[@]}" quantize $model -o "$scratch/ptq.ingot" "${calibration[@]}" "${cuda[@]}"
  step check generate 30 "${ingot[@]}" generate testdata/tiny_chat.ingot --prompt The --max-tokens 8 "${cuda[@]}"
}

# Each layer is timed beside cuBLAS in bf16.
timings() {
  local bench=("${ours[@]}" bin/bench) layers=() scheme count name
  step timing decode 60 "${bench[@]}" "model $large "{w4a8,8da4w,int4wo,int8wo,bf16}" 0 $tokens" \
    "model $large w4a8 $depth $tokens" "model "{"$medium","$small"}" w4a8 0 $tokens"
  for scheme in w4a8 int4 int4wo; do
    for count in "${rows[@]}"; do layers+=("linear $scheme $count $wide $wide $cache"); done
  done
  step timing large-layer 40 "${bench[@]}" "${layers[@]}"
  # An 8B model's output and down projections, whose few rows leave much of a GPU idle.
  step timing narrow-layer 30 "${bench[@]}" \
    "linear "{w4a8,int4wo}" "{1,16}" $((2 * narrow)) "{$((2 * narrow)),$((7 * narrow))}" $cache"
  step timing small-layer 30 "${bench[@]}" "linear "{int8dq,int8wo,int4wo}" 20 $narrow $narrow warm"
  step timing training 60 "${bench[@]}" "${batches[@]/#/qat $medium 8da4w }"
  for name in "${cures[@]}"; do
    extra_switch=$name step timing "decode-$name" 20 "${bench[@]}" "model $large w4a8 0 $tokens"
  done
}

# peer NAME LIMIT SCRIPT ARGUMENTS...
peer() {
  if [[ -e shim ]]; then
    skip "$1" "it needs a GPU"
  elif ! $lists && ! python3 -c 'import importlib.util as u, sys
sys.exit(not all(map(u.find_spec, ["torch", "torchao", "transformers"])))' 2>/dev/null; then
    skip "$1" "Python lacks torch, torchao or transformers"
  else
    step tool "$1" "$2" python3 "${@:3}"
  fi
}

peers() {
  peer torchao-layers 90 torchao_layers.py "20,$narrow,$narrow"
  peer torchao-qat 60 torchao_qat.py "${batches[@]/ /,}"
  peer torchao-qat-compiled 180 torchao_qat.py --compile "${batches[@]/ /,}"
}

# with_tool NAME LIMIT TOOL ARGUMENTS...
with_tool() {
  if [[ -e shim ]]; then
    skip "$1" "it needs a GPU"
  elif ! command -v "$3" >/dev/null; then
    skip "$1" "$3 is not installed"
  else
    step tool "$1" "$2" "${ours[@]}" INGOT_SMALL_SHAPES=1 "${@:3}"
  fi
}

inspections() {
  local tool left_out
  for tool in memcheck racecheck synccheck; do
    # Only Ingot's own kernels, and not the test that runs out of memory on purpose.
    left_out='*OutOfMemory*:CudaTraining.Q*:CudaCluster.*'
    # Under CUDA 13.0's racecheck a launch of cuBLAS fails in training, even with no kernel checked.
    if [[ $tool == racecheck ]]; then left_out+=':CudaTraining.*'; fi
    with_tool $tool 60 compute-sanitizer --tool $tool --error-exitcode 1 --kernel-name kns=ingot \
      bin/device_test "--gtest_filter=-$left_out"
  done
  # The counters of one product for decode and one for prefill, in the log.
  for tool in 1 2048; do
    with_tool "ncu-$tool" 45 ncu --clock-control none --kernel-name regex:^product --launch-count 1 \
      --set detailed bin/bench "linear w4a8 $tool 14336 4096 warm"
  done
}

all_steps() {
  tests
  commands
  timings
  peers
  inspections
}
