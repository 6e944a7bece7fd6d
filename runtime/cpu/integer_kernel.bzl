"""The rule that builds the integer kernels for one x86 instruction set."""

load("//tools/build:rules.bzl", "ingot_library")

def x86_integer_kernel(name, bits, vnni, flags):
    """Defines the functions that integer_kernel.h declares for the instruction set `name`."""
    ingot_library(
        name = "integer_kernel_" + name,
        srcs = ["any_integer_kernel_x86.cc", "integer_kernel_x86.cc", "x86_vectors.h"],
        copts = ["-O3", "-mfma", "-mf16c"] + flags,
        local_defines = [
            "INGOT_ANY_KERNEL=multiply_any_" + name,
            "INGOT_KERNEL=multiply_" + name,
            "INGOT_VECTOR_BITS=%d" % bits,
            "INGOT_VNNI=%d" % (1 if vnni else 0),
        ],
        target_compatible_with = ["@platforms//cpu:x86_64"],
        visibility = ["//visibility:private"],
        deps = [":integer_kernel", "//core/quant:pieces"],
    )
