load("//tools/build:rules.bzl", "ingot_library", "ingot_test")

package(default_visibility = ["//:core_and_above"])

ingot_library(
    name = "training_backend",
    hdrs = ["training_backend.h"],
    deps = ["//core:backend"],
)

ingot_library(
    name = "reference_training_backend",
    srcs = ["reference_training_backend.cc"],
    hdrs = ["reference_training_backend.h"],
    deps = [
        ":training_backend",
        "@eigen",
    ],
)

ingot_library(
    name = "tape",
    srcs = [
        "buffer_pool.cc",
        "tape.cc",
    ],
    hdrs = [
        "buffer_pool.h",
        "tape.h",
        "variable.h",
    ],
    deps = [
        ":training_backend",
        "//core:error",
        "//core:tensor",
    ],
)

ingot_library(
    name = "ops",
    srcs = [
        "linear_ops.cc",
        "loss_ops.cc",
        "transformer_ops.cc",
    ],
    hdrs = [
        "op_support.h",
        "ops.h",
    ],
    deps = [
        ":tape",
        "//core:error",
        "//core/quant:quantizer",
    ],
)

ingot_library(
    name = "modules",
    srcs = ["modules.cc"],
    hdrs = ["modules.h"],
    deps = [
        ":ops",
        ":tape",
        "//core:error",
    ],
)

ingot_library(
    name = "adamw",
    srcs = ["adamw.cc"],
    hdrs = ["adamw.h"],
    copts = [
        "-O3",
        "-fno-math-errno",
    ],
    deps = [
        ":tape",
        "//core:error",
        "//core:thread_pool",
        "//core:util",
    ],
)

ingot_test(
    name = "adamw_test",
    deps = [
        ":adamw",
        "//core:tensor_testing",
        "//core:testing",
    ],
)

ingot_test(
    name = "ops_test",
    data = ["//testdata:quantizers"],
    deps = [
        ":ops",
        ":reference_training_backend",
        "//core:reference_backend",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:safetensors",
    ],
)
