load("//tools/build:rules.bzl", "ingot_library", "ingot_test")

package(default_visibility = ["//:core_and_above"])

ingot_library(
    name = "shared_arithmetic",
    hdrs = [
        "adamw_update.h",
        "magnitudes.h",
    ],
    deps = ["//core:util"],
)

ingot_library(
    name = "training_backend",
    srcs = [
        "adapters.cc",
        "fixed_grids.cc",
        "row_reader.cc",
        "training_backend.cc",
    ],
    hdrs = [
        "adapters.h",
        "fixed_grids.h",
        "row_reader.h",
        "training_backend.h",
    ],
    copts = [
        "-O3",
        "-fno-math-errno",
        "-fno-trapping-math",
    ],
    deps = [
        ":buffer_pool",
        ":shared_arithmetic",
        "//core:backend",
        "//core:tensor",
        "//core:thread_pool",
        "//core:util",
        "//core/quant:quantizer",
        "//core/quant:weight",
    ],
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
    srcs = ["tape.cc"],
    hdrs = [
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
    name = "delta_gradient",
    srcs = ["delta_gradient.cc"],
    hdrs = ["delta_gradient.h"],
    copts = ["-O3"],
    deps = ["//core:backend"],
)

ingot_library(
    name = "ops",
    srcs = [
        "encoder_ops.cc",
        "linear_ops.cc",
        "loss_ops.cc",
        "recurrent_ops.cc",
        "transformer_ops.cc",
    ],
    hdrs = [
        "encoder_ops.h",
        "op_support.h",
        "ops.h",
    ],
    copts = ["-O3"],
    deps = [
        ":delta_gradient",
        ":tape",
        "//core:error",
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
    deps = [
        ":tape",
        ":training_backend",
        "//core:error",
        "//core/cluster:communicator",
    ],
)

ingot_test(
    name = "adamw_test",
    deps = [
        ":adamw",
        ":reference_training_backend",
        "//core:reference_backend",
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

ingot_test(
    name = "buffer_pool_test",
    deps = [":buffer_pool"],
)

ingot_library(
    name = "buffer_pool",
    srcs = ["buffer_pool.cc"],
    hdrs = ["buffer_pool.h"],
    deps = [
        "//core:tensor",
        "//core:util",
    ],
)

ingot_library(
    name = "gradient_buckets",
    srcs = ["gradient_buckets.cc"],
    hdrs = ["gradient_buckets.h"],
    deps = [
        ":tape",
        "//core/cluster:communicator",
    ],
)

ingot_test(
    name = "gradient_buckets_test",
    tags = ["block-network"],
    deps = [
        ":gradient_buckets",
        ":ops",
        ":reference_training_backend",
        "//core:reference_backend",
        "//core:tensor_testing",
        "//core/cluster:ranks_testing",
    ],
)
