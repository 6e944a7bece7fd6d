load("//tools/build:rules.bzl", "ingot_binary", "ingot_library", "ingot_test")

ingot_library(
    name = "layer_timing",
    srcs = ["layer_timing.cc"],
    hdrs = ["layer_timing.h"],
    visibility = ["//:tools_layer"],
    deps = [
        "//core:backend",
        "//runtime/cuda:training_api",
    ],
)

ingot_library(
    name = "bench_main",
    srcs = [
        "bench.cc",
        "random_weights.cc",
        "random_weights.h",
    ],
    deps = [
        ":layer_timing",
        "//core:util",
        "//core/autograd:training_backend",
        "//core/io:json",
        "//ptq:speed",
        "//qat:prepare",
        "//qat:trainer",
        "//runtime:session",
        "//runtime/cuda:training_api",
        "//runtime/model:model_data",
    ],
    alwayslink = True,
)

ingot_binary(
    name = "bench",
    deps = [
        ":bench_main",
        "//runtime/cuda:training_backend",
    ],
)

# The cases that run under the shim, on a real GPU. Each is skipped where there is none.
ingot_test(
    name = "device_test",
    size = "medium",
    srcs = [],
    env = {"INGOT_CUDA_SWITCHES": "bounded_waits"},
    deps = [
        "//qat:cuda_cases",
        "//runtime/c:gpu_cases",
        "//runtime/cuda:cases",
        "//runtime/cuda:training_backend",
    ],
)

# These two are for `archive --shim`.

ingot_binary(
    name = "bench_on_shim",
    testonly = True,
    deps = [
        ":bench_main",
        "//runtime/cuda:on_shim",
    ],
)

ingot_binary(
    name = "device_test_on_shim",
    testonly = True,
    deps = [
        "//qat:cuda_cases",
        "//runtime/c:gpu_cases",
        "//runtime/cuda:cases",
        "//runtime/cuda:on_shim",
    ],
)
