load("//tools/build:rules.bzl", "ingot_library", "ingot_test")
load(":highway.bzl", "highway_kernels")

package(default_visibility = ["//:runtime_and_above"])

_X86 = "@platforms//cpu:x86_64"

ingot_library(
    name = "isa",
    srcs = ["isa.cc"],
    hdrs = ["isa.h"],
    deps = [
        "//core:util",
        "@cpuinfo",
    ],
)

ingot_library(
    name = "scratch",
    hdrs = ["scratch.h"],
    visibility = ["//visibility:private"],
)

ingot_library(
    name = "output_blocks",
    hdrs = ["output_blocks.h"],
    visibility = ["//visibility:private"],
    deps = [
        "//core:backend",
        "//core:util",
    ],
)

ingot_library(
    name = "integer_kernel",
    hdrs = ["integer_kernel.h"],
    visibility = ["//visibility:private"],
)

ingot_library(
    name = "integer_kernel_portable",
    srcs = ["integer_kernel_portable.cc"],
    copts = ["-O3"],
    visibility = ["//visibility:private"],
    deps = [
        ":integer_kernel",
        "//core:tensor",
    ],
)

ingot_library(
    name = "integer_kernel_avx2",
    srcs = ["integer_kernel_avx2.cc"],
    copts = [
        "-O3",
        "-mavx2",
        "-mfma",
        "-mf16c",
    ],
    target_compatible_with = [_X86],
    visibility = ["//visibility:private"],
    deps = [":integer_kernel"],
)

ingot_library(
    name = "integer_kernel_avx512",
    srcs = ["integer_kernel_avx512.cc"],
    copts = [
        "-O3",
        "-mavx512bw",
        "-mavx512vnni",
    ],
    target_compatible_with = [_X86],
    visibility = ["//visibility:private"],
    deps = [":integer_kernel"],
)

ingot_library(
    name = "integer_kernel_avx512_emulated",
    testonly = True,
    srcs = ["integer_kernel_avx512_emulated.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
        "-Wno-psabi",
    ],
    textual_hdrs = ["integer_kernel_avx512.cc"],
    visibility = ["//visibility:private"],
    deps = [
        ":integer_kernel",
        "@simde",
    ],
)

ingot_library(
    name = "integer_linear",
    srcs = ["integer_linear.cc"],
    hdrs = ["integer_linear.h"],
    copts = ["-O3"],
    visibility = ["//visibility:private"],
    deps = [
        ":integer_kernel",
        ":onednn",
        ":output_blocks",
        ":scratch",
        "//core:backend",
        "//core:util",
    ],
)

ingot_library(
    name = "simd",
    hdrs = [
        "simd_inl.h",
        "simd_targets.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":isa",
        "//core:backend",
        "//core:tensor",
        "@highway",
    ],
)

highway_kernels(
    name = "row_kernels",
)

highway_kernels(
    name = "dense_linear",
    deps = [":output_blocks"],
)

highway_kernels(
    name = "attention",
    deps = [
        ":scratch",
        "//core:util",
    ],
)

ingot_library(
    name = "onednn",
    srcs = ["onednn.cc"],
    hdrs = ["onednn.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":scratch",
        "//core:backend",
        "//core:error",
        "@onednn",
    ],
)

ingot_library(
    name = "backend",
    srcs = ["backend.cc"],
    hdrs = ["backend.h"],
    deps = [
        ":attention",
        ":isa",
        ":linear",
        ":row_kernels",
        "//core:backend",
        "//core:error",
        "//core:reference_backend",
    ],
)

highway_kernels(
    name = "gradient_kernels",
    deps = [":scratch"],
)

ingot_library(
    name = "training_backend",
    srcs = ["training_backend.cc"],
    hdrs = ["training_backend.h"],
    deps = [
        ":backend",
        ":gradient_kernels",
        ":onednn",
        ":scratch",
        "//core/autograd:reference_training_backend",
        "//core/autograd:training_backend",
    ],
)

ingot_test(
    name = "integer_linear_test",
    deps = [
        ":backend",
        ":integer_kernel_avx512_emulated",
        ":integer_linear",
        "//core:reference_backend",
        "//core:tensor_testing",
        "//core:testing",
        "//core/quant:scheme",
    ],
)

highway_kernels(
    name = "decoding_linear",
    deps = [
        ":output_blocks",
        ":scratch",
    ],
)

ingot_library(
    name = "linear",
    srcs = ["linear.cc"],
    hdrs = ["linear.h"],
    copts = ["-O3"],
    visibility = ["//visibility:private"],
    deps = [
        ":decoding_linear",
        ":dense_linear",
        ":integer_kernel_portable",
        ":integer_linear",
        ":isa",
        ":onednn",
        "//core:backend",
        "//core:error",
    ] + select({
        _X86: [
            ":integer_kernel_avx2",
            ":integer_kernel_avx512",
        ],
        "//conditions:default": [],
    }),
)

ingot_test(
    name = "backend_test",
    deps = [
        ":backend",
        ":training_backend",
        "//core:tensor_testing",
        "//core:testing",
        "//core/quant:scheme",
    ],
)
