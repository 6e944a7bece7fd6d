"""The rule for kernels that are written once on Highway."""

load("//tools/build:rules.bzl", "ingot_library")

def highway_kernels(name, deps = []):
    """NAME.h and NAME.cc, which includes itself again for each instruction set."""
    ingot_library(
        name = name,
        srcs = [name + ".cc"],
        hdrs = [name + ".h"],
        copts = ["-O3"],
        textual_hdrs = [name + ".cc"],
        visibility = ["//visibility:private"],
        deps = deps + [":isa", ":simd", "//core:backend", "@highway"],
    )
