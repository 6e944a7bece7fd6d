load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools/build:cuda.bzl", "HAS_CUDA", "ingot_kernels")
load("//tools/build:rules.bzl", "ingot_library")

package(default_visibility = ["//runtime/cuda:__subpackages__"])

ingot_library(
    name = "inference_arguments",
    hdrs = [
        "attention.h",
        "dense_product.h",
        "elementwise.h",
        "kernel.h",
        "product.h",
        "rows.h",
        "sampling.h",
    ],
    deps = [
        "//core:tensor",
        "//core:util",
        "//core/quant:pieces",
        "//core/quant:scheme",
    ],
)

ingot_library(
    name = "training_arguments",
    hdrs = [
        "attention_gradient.h",
        "gradients.h",
        "loss.h",
        "magnitudes.h",
        "optimizer.h",
    ],
    deps = [
        ":inference_arguments",
        "//core/autograd:shared_arithmetic",
    ],
)

ingot_library(
    name = "recurrence_arguments",
    hdrs = ["recurrence.h"],
    deps = [":inference_arguments"],
)

ingot_library(
    name = "device_headers",
    textual_hdrs = glob(["*.cuh"]),
    deps = [
        ":inference_arguments",
        "//core/quant:quantizer",
    ],
)

ingot_kernels(
    name = "inference",
    srcs = [
        "attention.cu",
        "dense_product.cu",
        "elementwise.cu",
        "float_product.cu",
        "integer_product.cu",
        "read_rows.cu",
        "rows.cu",
        "sampling.cu",
        "table_product.cu",
    ],
    shim = "//runtime/cuda/shim",
    deps = [":device_headers"],
)

ingot_kernels(
    name = "recurrence",
    srcs = ["recurrence.cu"],
    shim = "//runtime/cuda/shim",
    deps = [
        ":device_headers",
        ":recurrence_arguments",
    ],
)

ingot_kernels(
    name = "training",
    srcs = [
        "attention_gradient.cu",
        "gradients.cu",
        "loss.cu",
        "magnitudes.cu",
        "optimizer.cu",
        "pack_rows.cu",
    ],
    shim = "//runtime/cuda/shim",
    deps = [
        ":device_headers",
        ":training_arguments",
    ],
)

sh_test(
    name = "spills_test",
    size = "small",
    srcs = ["spills_test.sh"],
    data = [
        ":inference_reports",
        ":recurrence_reports",
        ":training_reports",
    ] if HAS_CUDA else [],
    target_compatible_with = [] if HAS_CUDA else ["//tools/build:unavailable"],
)
