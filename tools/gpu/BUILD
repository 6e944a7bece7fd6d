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

ingot_binary(
    name = "bench",
    srcs = [
        "bench.cc",
        "random_weights.cc",
        "random_weights.h",
    ],
    deps = [
        ":layer_timing",
        "//core/io:json",
        "//qat:prepare",
        "//qat:trainer",
        "//runtime:session",
        "//runtime/cuda:training_backend",
        "//tools/cli:speed",
    ],
)

# The cases that run under the shim, on a real GPU. Each is skipped where there is none.
ingot_test(
    name = "device_test",
    size = "medium",
    srcs = [],
    deps = [
        "//qat:cuda_cases",
        "//runtime/cuda:cases",
        "//runtime/cuda:training_backend",
    ],
)
