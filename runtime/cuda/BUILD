load("//tools/build:cuda.bzl", "HAS_CUDA", "HAS_NCCL")
load("//tools/build:rules.bzl", "ingot_library", "ingot_test", "ingot_test_cases")

package(default_visibility = ["//:runtime_and_above"])

NEEDS_NVCC = [] if HAS_CUDA else ["//tools/build:unavailable"]

# What programs depend on.

ingot_library(
    name = "backend",
    deps = [":api"] + ([
        ":cuda_stream",
        ":inference",
        "//runtime/cuda/kernels:inference",
        "//runtime/cuda/kernels:recurrence",
    ] if HAS_CUDA else [":absent"]),
)

ingot_library(
    name = "training_backend",
    deps = [
        ":backend",
        ":training_api",
        ":nccl" if HAS_NCCL else ":cluster_absent",
    ] + ([
        ":training",
        "//runtime/cuda/kernels:training",
    ] if HAS_CUDA else []),
)

# In place of either, for a program that can never have a GPU.
ingot_library(
    name = "none",
    deps = [
        ":absent",
        ":cluster_absent",
    ],
)

# The same over the shim, for tests.
ingot_library(
    name = "on_shim",
    testonly = True,
    deps = [
        ":cluster_absent",
        ":training",
        "//runtime/cuda/kernels:inference_on_shim",
        "//runtime/cuda/kernels:recurrence_on_shim",
        "//runtime/cuda/kernels:training_on_shim",
    ],
)

# The parts. None depends on a Stream or on kernels. A library may depend on an API alone, and leave
# the choice among the targets above to its program.

ingot_library(
    name = "api",
    hdrs = ["backend.h"],
    deps = ["//core:backend"],
)

ingot_library(
    name = "training_api",
    hdrs = [
        "cluster.h",
        "timing.h",
        "training_backend.h",
    ],
    deps = [
        ":api",
        "//core/autograd:training_backend",
        "//core/cluster:communicator",
    ],
)

ingot_library(
    name = "absent",
    srcs = ["absent.cc"],
    visibility = ["//visibility:private"],
    deps = [
        ":training_api",
        "//core:error",
    ],
    alwayslink = True,
)

ingot_library(
    name = "stream",
    srcs = ["switches.cc"],
    hdrs = [
        "stream.h",
        "switches.h",
    ],
    visibility = [":__subpackages__"],
    deps = [
        "//core:tensor",
        "//core:util",
    ],
)

ingot_library(
    name = "cuda_stream",
    srcs = [
        "blas.cc",
        "blas.h",
        "cuda_stream.cc",
    ],
    hdrs = ["status.h"],
    target_compatible_with = NEEDS_NVCC,
    visibility = ["//visibility:private"],
    deps = [
        ":api",
        ":stream",
        "//core:error",
        "//core:shared_library",
    ] + (["@cuda"] if HAS_CUDA else []),
    alwayslink = True,
)

ingot_library(
    name = "nccl",
    srcs = ["nccl.cc"],
    target_compatible_with = [] if HAS_NCCL else ["//tools/build:unavailable"],
    visibility = ["//visibility:private"],
    deps = [
        ":cuda_stream",
        ":gpu",
        ":training_api",
        "//core:shared_library",
    ] + (["@cuda"] if HAS_CUDA else []),
    alwayslink = True,
)

ingot_library(
    name = "cluster_absent",
    srcs = ["cluster_absent.cc"],
    visibility = ["//visibility:private"],
    deps = [":training_api"],
    alwayslink = True,
)

ingot_library(
    name = "gpu",
    srcs = [
        "gpu.cc",
        "launch_queue.cc",
        "memory_pool.cc",
    ],
    hdrs = [
        "geometry.h",
        "gpu.h",
        "launch_queue.h",
        "memory_pool.h",
        "operands.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":stream",
        "//core:error",
        "//core:tensor",
        "//core:util",
        "//runtime/cuda/kernels:inference_arguments",
    ],
)

ingot_library(
    name = "inference",
    srcs = [
        "attention.cc",
        "backend.cc",
        "linear.cc",
        "product_plan.cc",
        "recurrence.cc",
        "row_operations.cc",
    ],
    hdrs = [
        "attention.h",
        "linear.h",
        "product_plan.h",
        "recurrence.h",
        "row_operations.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":api",
        ":gpu",
        "//runtime/cpu:thread_count",
        "//runtime/cuda/kernels:recurrence_arguments",
    ],
    alwayslink = True,
)

ingot_library(
    name = "training",
    srcs = [
        "timing.cc",
        "training_backend.cc",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":inference",
        ":training_api",
        "//runtime/cuda/kernels:training_arguments",
    ],
    alwayslink = True,
)

# Each file of cases runs under the shim, and in //tools/gpu:device_test on a real GPU.

ingot_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":gpu",
        ":training_api",
        "//core:recurrence_testing",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime/cpu:training_backend",
    ],
)

CASES = [
    "attention",
    "cluster",
    "gradients",
    "linear",
    "model",
    "rows",
]

[
    (
        ingot_test_cases(
            name = area + "_cases",
            srcs = [area + "_test.cc"],
            data = [
                "//testdata:tiny_models",
            ] if area == "model" else [],
            deps = [":testing"] + ([
                "//core/io:safetensors",
                "//runtime:session",
            ] if area == "model" else []),
        ),
        ingot_test(
            name = area + "_test",
            size = "medium",
            srcs = [],
            deps = [
                ":on_shim",
                area + "_cases",
            ],
        ),
    )
    for area in CASES
]

ingot_library(
    name = "cases",
    testonly = True,
    deps = [area + "_cases" for area in CASES],
)
