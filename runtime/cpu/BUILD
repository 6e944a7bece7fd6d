load("//tools/build:rules.bzl", "SMALL", "ingot_library", "ingot_test")
load(":highway.bzl", "highway_kernels")
load(":integer_kernel.bzl", "x86_integer_kernel")

package(default_visibility = ["//:runtime_and_above"])

_X86 = "@platforms//cpu:x86_64"

ingot_library(
    name = "isa",
    srcs = ["isa.cc"],
    hdrs = ["isa.h"],
    deps = ["//core:util"],
)

ingot_library(
    name = "thread_count",
    srcs = ["thread_count.cc"],
    hdrs = ["thread_count.h"],
    copts = SMALL,
    deps = [
        ":control_groups",
        "//core:error",
    ],
)

ingot_test(
    name = "thread_count_test",
    deps = [
        ":thread_count",
        "//core:testing",
    ],
)

ingot_library(
    name = "scratch",
    hdrs = ["scratch.h"],
    visibility = ["//visibility:private"],
    deps = ["//core:util"],
)

ingot_library(
    name = "lanes",
    srcs = ["lanes.cc"],
    hdrs = ["lanes.h"],
    visibility = ["//visibility:private"],
    deps = [
        "//core:error",
        "//core:thread_pool",
        "//core:util",
    ],
)

ingot_library(
    name = "output_blocks",
    srcs = ["output_blocks.cc"],
    hdrs = ["output_blocks.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":lanes",
        "//core:backend",
        "//core:util",
    ],
)

ingot_library(
    name = "processor",
    srcs = ["processor.cc"],
    hdrs = ["processor.h"],
    visibility = ["//visibility:private"],
    deps = [":integer_kernel"],
)

ingot_library(
    name = "integer_kernel",
    hdrs = ["integer_kernel.h"],
    visibility = ["//runtime/cpu/arm:__pkg__"],
)

ingot_library(
    name = "integer_kernel_portable",
    srcs = ["integer_kernel_portable.cc"],
    copts = ["-O3"],
    visibility = ["//visibility:private"],
    deps = [
        ":integer_kernel",
        "//core:tensor",
        "//core/quant:pieces",
    ],
)

x86_integer_kernel(
    name = "avx2",
    bits = 256,
    flags = ["-mavx2"],
    vnni = False,
)

x86_integer_kernel(
    name = "avx_vnni",
    bits = 256,
    flags = ["-mavxvnni"],
    vnni = True,
)

x86_integer_kernel(
    name = "avx512",
    bits = 512,
    flags = ["-mavx512bw"],
    vnni = False,
)

x86_integer_kernel(
    name = "avx512_vnni",
    bits = 512,
    flags = [
        "-mavx512bw",
        "-mavx512vnni",
    ],
    vnni = True,
)

highway_kernels(
    name = "block_rounding",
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
    textual_hdrs = [
        "band_kernel_x86.cc",
        "byte_product_kernel_x86.cc",
        "direct_kernel_x86.cc",
        "x86_tiles.h",
        "x86_vectors.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":byte_product_kernel",
        ":integer_kernel",
        "//core/quant:pieces",
        "@simde",
    ],
)

ingot_library(
    name = "integer_linear",
    srcs = [
        "integer_linear.cc",
        "quantized_input.cc",
        "quantized_input.h",
    ],
    hdrs = [
        "fusion.h",
        "integer_linear.h",
    ],
    copts = ["-O3"],
    visibility = ["//visibility:private"],
    deps = [
        ":block_rounding",
        ":integer_kernel",
        ":integer_kernel_portable",
        ":lanes",
        ":onednn_api",
        ":output_blocks",
        ":processor",
        ":scratch",
        "//core:backend",
        "//core:util",
        "//core/quant:scheme",
        "//runtime/cpu/arm:kernels",
    ] + select({
        _X86: [
            ":integer_kernel_avx2",
            ":integer_kernel_avx512",
            ":integer_kernel_avx512_vnni",
            ":integer_kernel_avx_vnni",
        ],
        "//conditions:default": [],
    }),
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
    name = "recurrent_kernels",
)

highway_kernels(
    name = "dense_linear",
    deps = [":output_blocks"],
)

ingot_library(
    name = "attention",
    srcs = ["attention.cc"],
    hdrs = ["attention.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":attention_kernels",
        ":attention_plan",
        ":isa",
        ":lanes",
        ":scratch",
        "//core:backend",
        "//core:util",
    ],
)

ingot_library(
    name = "attention_plan",
    srcs = ["attention_plan.cc"],
    hdrs = ["attention_plan.h"],
    visibility = ["//visibility:private"],
    deps = ["//core:util"],
)

ingot_test(
    name = "sharing_test",
    deps = [
        ":attention_kernels",
        ":attention_plan",
        ":integer_kernel",
        ":lanes",
        ":output_blocks",
        "//core:util",
    ],
)

highway_kernels(
    name = "attention_kernels",
    deps = [
        ":scratch",
        "//core:util",
    ],
)

ingot_library(
    name = "onednn_api",
    hdrs = ["onednn.h"],
    visibility = ["//ptq/methods:__pkg__"],
    deps = [
        ":isa",
        "//core:backend",
    ],
)

# A program links one of these two.
ingot_library(
    name = "onednn",
    srcs = ["onednn.cc"],
    deps = [
        ":onednn_api",
        ":scratch",
        "//core:error",
        "@onednn",
    ],
    alwayslink = True,
)

ingot_library(
    name = "onednn_absent",
    srcs = ["onednn_absent.cc"],
    deps = [
        ":onednn_api",
        "//core:error",
    ],
    alwayslink = True,
)

ingot_library(
    name = "backend",
    deps = [":own_kernels"] + select({
        _X86: [":onednn"],
        "//conditions:default": [":onednn_absent"],
    }),
)

ingot_library(
    name = "own_kernels",
    srcs = ["backend.cc"],
    hdrs = ["backend.h"],
    deps = [
        ":attention",
        ":isa",
        ":linear",
        ":onednn_api",
        ":recurrent_kernels",
        ":row_kernels",
        ":thread_count",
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
    name = "byte_product_kernel",
    hdrs = ["byte_product_kernel.h"],
    visibility = ["//visibility:private"],
)

ingot_library(
    name = "byte_product",
    srcs = ["byte_product.cc"],
    hdrs = ["byte_product.h"],
    copts = [
        "-O3",
        "-fno-math-errno",
        "-fno-trapping-math",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":byte_product_kernel",
        ":isa",
        ":scratch",
        "//core/autograd:training_backend",
    ] + select({
        _X86: [
            ":byte_product_kernel_avx2",
            ":byte_product_kernel_avx512",
            ":byte_product_kernel_avx512_vnni",
            ":byte_product_kernel_avx_vnni",
        ],
        "//conditions:default": [],
    }),
)

ingot_test(
    name = "byte_product_test",
    deps = [
        ":byte_product",
        ":integer_kernel_avx512_emulated",
        "//core:tensor_testing",
        "//core:testing",
        "//core/quant:scheme",
    ],
)

ingot_library(
    name = "training_backend",
    srcs = ["training_backend.cc"],
    hdrs = ["training_backend.h"],
    deps = [
        ":backend",
        ":byte_product",
        ":gradient_kernels",
        ":onednn_api",
        ":scratch",
        "//core/autograd:reference_training_backend",
        "//core/autograd:training_backend",
    ],
)

ingot_test(
    name = "integer_linear_test",
    deps = [
        ":backend",
        ":integer_linear",
        "//core:reference_backend",
        "//core:tensor_testing",
        "//core:testing",
        "//core/quant:scheme",
    ] + select({
        _X86: [":integer_kernel_avx512_emulated"],
        "//conditions:default": [],
    }),
)

highway_kernels(
    name = "dequantizing_linear",
    deps = [
        ":output_blocks",
        ":scratch",
    ],
)

ingot_library(
    name = "linear",
    srcs = ["linear.cc"],
    hdrs = ["linear.h"],
    copts = ["-Os"],
    visibility = ["//visibility:private"],
    deps = [
        ":dense_linear",
        ":dequantizing_linear",
        ":integer_linear",
        ":isa",
        ":onednn_api",
        "//core:backend",
        "//core:error",
        "//core:util",
    ],
)

ingot_test(
    name = "backend_test",
    deps = [
        ":backend",
        ":training_backend",
        "//core:recurrence_testing",
        "//core:tensor_testing",
        "//core:testing",
        "//core/quant:scheme",
    ],
)

ingot_library(
    name = "control_groups",
    srcs = ["control_groups.cc"],
    hdrs = ["control_groups.h"],
    copts = SMALL,
    deps = ["//core:error"],
)
