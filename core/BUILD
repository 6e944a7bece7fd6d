load("//tools/build:rules.bzl", "SMALL", "ingot_library", "ingot_test")

package(default_visibility = ["//:core_and_above"])

ingot_library(
    name = "error",
    srcs = ["error.cc"],
    hdrs = ["error.h"],
    copts = SMALL,
)

ingot_library(
    name = "util",
    srcs = ["per_thread.cc"],
    hdrs = [
        "activation.h",
        "arithmetic.h",
        "headroom.h",
        "host_device.h",
        "names.h",
        "per_thread.h",
        "progress.h",
        "random.h",
        "standard_floats.h",
        "stopwatch.h",
    ],
    deps = [":error"],
)

ingot_library(
    name = "tensor",
    srcs = [
        "dtype.cc",
        "tensor.cc",
    ],
    hdrs = [
        "device.h",
        "dtype.h",
        "small_floats.h",
        "tensor.h",
    ],
    copts = ["-O3"],
    deps = [
        ":error",
        ":util",
    ],
)

ingot_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    deps = [
        ":error",
        ":util",
    ],
)

ingot_library(
    name = "sampling",
    srcs = ["sampling.cc"],
    hdrs = ["sampling.h"],
    copts = ["-O3"],
    deps = [
        ":error",
        ":util",
    ],
)

ingot_library(
    name = "backend",
    srcs = [
        "backend.cc",
        "kv_layer.cc",
        "rotary.cc",
    ],
    hdrs = [
        "backend.h",
        "kv_layer.h",
        "recurrence.h",
        "rotary.h",
        "rotary_table.h",
    ],
    deps = [
        ":error",
        ":sampling",
        ":tensor",
        ":thread_pool",
        ":util",
        "//core/quant:quantizer",
        "//core/quant:weight",
    ],
)

ingot_library(
    name = "reference_backend",
    srcs = [
        "reference_backend.cc",
        "reference_recurrence.cc",
    ],
    hdrs = ["reference_backend.h"],
    copts = ["-Os"],
    deps = [":backend"],
)

ingot_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":error",
        "@googletest",
    ],
)

ingot_library(
    name = "tensor_testing",
    testonly = True,
    srcs = ["tensor_testing.cc"],
    hdrs = ["tensor_testing.h"],
    deps = [
        ":tensor",
        ":util",
        "//core/quant:weight",
        "@googletest",
    ],
)

ingot_library(
    name = "recurrence_testing",
    testonly = True,
    hdrs = ["recurrence_testing.h"],
    deps = [
        ":backend",
        ":tensor_testing",
    ],
)

ingot_test(
    name = "sampling_test",
    deps = [
        ":sampling",
        ":tensor_testing",
        ":testing",
    ],
)

ingot_test(
    name = "small_floats_test",
    data = ["//testdata:schemes"],
    deps = [
        ":tensor",
        ":tensor_testing",
        ":testing",
        "//core/io:safetensors",
    ],
)

ingot_test(
    name = "tensor_test",
    deps = [
        ":tensor",
        ":tensor_testing",
        ":testing",
    ],
)

ingot_test(
    name = "thread_pool_test",
    deps = [
        ":testing",
        ":thread_pool",
    ],
)

ingot_library(
    name = "shared_library",
    hdrs = ["shared_library.h"],
    linkopts = ["-ldl"],
    deps = [":error"],
)

ingot_library(
    name = "hadamard",
    srcs = ["hadamard.cc"],
    hdrs = ["hadamard.h"],
    copts = ["-O3"],
    deps = [
        ":tensor",
        ":thread_pool",
    ],
)
