load("//tools/build:cuda.bzl", "SHIM_COPTS")
load("//tools/build:rules.bzl", "ingot_library", "ingot_test")

package(default_testonly = True)

ingot_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    deps = ["//runtime/cuda:stream"],
)

ingot_library(
    name = "shim",
    srcs = [
        "barriers.cc",
        "instructions.cc",
        "planted_faults.h",
        "shim_stream.cc",
    ],
    hdrs = ["instructions.h"],
    copts = SHIM_COPTS + ["-O2"],
    linkopts = ["-fsanitize=address,undefined"],
    visibility = ["//runtime/cuda:__subpackages__"],
    deps = [
        ":machine",
        "//core:error",
        "//core:tensor",
        "//runtime/cuda:api",
        "//runtime/cuda:stream",
    ],
    alwayslink = True,
)

ingot_test(
    name = "shim_test",
    copts = ["-Wno-unknown-pragmas"],
    deps = [
        ":shim",
        "//runtime/cuda/kernels:device_headers",
    ],
)
