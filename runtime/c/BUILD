load("//tools/build:rules.bzl", "SMALL", "ingot_library", "ingot_test")

package(default_visibility = ["//:runtime_and_above"])

exports_files([
    "exports.map",
    "ingot.h",
])

# As products include them: <ingot.h> and <ingot.hpp>.
ingot_library(
    name = "headers",
    hdrs = [
        "ingot.h",
        "ingot.hpp",
    ],
    strip_include_prefix = ".",
)

ingot_library(
    name = "api",
    srcs = [
        "boundary.cc",
        "boundary.h",
        "generate.cc",
        "handles.h",
        "model.cc",
        "session.cc",
    ],
    hdrs = ["ingot.h"],
    copts = SMALL,
    deps = [
        "//core:error",
        "//runtime:conversations",
        "//runtime/cpu:own_kernels",
        "//runtime/model:model_file",
    ],
)

# What the libstdc++ of a host with GCC 12 lacks.
ingot_library(
    name = "older_hosts",
    srcs = [
        "call_terminate.cc",
        "quad_to_chars.cc",
    ],
)

ingot_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    data = ["//testdata:embedding"],
    deps = [
        ":headers",
        "//core:testing",
    ],
)

ingot_test(
    name = "api_test",
    deps = [
        ":testing",
        "//runtime:ingot",
    ],
)

ingot_test(
    name = "abi_test",
    data = ["ingot.h"],
    deps = [
        ":headers",
        "//core/io:file",
    ],
)

# These two link the library unsealed, so that sanitizers and a replaced allocator reach into it.
ingot_test(
    name = "guest_test",
    size = "medium",
    deps = [
        ":api",
        ":testing",
        "//runtime/cpu:onednn_absent",
    ],
)

ingot_test(
    name = "failing_allocation_test",
    deps = [
        ":api",
        ":testing",
        "//runtime/cpu:onednn_absent",
    ],
)

ingot_test(
    name = "openmp_host_test",
    copts = ["-fopenmp"],
    linkopts = ["-fopenmp"],
    deps = [
        ":testing",
        "//runtime:ingot",
    ],
)
