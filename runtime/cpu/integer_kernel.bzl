"""The rule that builds the integer kernels for one x86 instruction set."""

load("//tools/build:rules.bzl", "ingot_library")

# Without these, GCC copies the loops of the integer kernels once for each kind of scale. That
# doubles their size, and gains no speed.
_UNCOPIED = [
    "-fno-align-jumps",
    "-fno-align-loops",
    "-fno-split-loops",
    "-fno-split-paths",
    "-fno-thread-jumps",
    "-fno-tree-vectorize",
    "-fno-unswitch-loops",
    "-freorder-blocks-algorithm=simple",
]

# Nothing unwinds through the kernels, and they have no buffer that input could overrun.
_BARE = ["-fno-asynchronous-unwind-tables", "-fno-exceptions", "-fno-stack-protector"]

def x86_integer_kernel(name, bits, vnni, flags):
    """Defines what integer_kernel.h and byte_product_kernel.h declare for the instruction set `name`."""
    vectors = ["INGOT_VECTOR_BITS=%d" % bits, "INGOT_VNNI=%d" % (1 if vnni else 0)]
    common = {
        "target_compatible_with": ["@platforms//cpu:x86_64"],
        "visibility": ["//visibility:private"],
    }
    copts = ["-O3", "-mfma", "-mf16c"] + _BARE + flags
    ingot_library(
        name = "byte_product_kernel_" + name,
        srcs = ["byte_product_kernel_x86.cc", "x86_vectors.h"],
        copts = copts,
        local_defines = ["INGOT_BYTE_KERNEL=multiply_bytes_" + name] + vectors,
        deps = [":byte_product_kernel"],
        **common
    )
    ingot_library(
        name = "integer_kernel_" + name,
        srcs = ["band_kernel_x86.cc", "direct_kernel_x86.cc", "x86_tiles.h", "x86_vectors.h"],
        copts = copts + _UNCOPIED,
        local_defines = [
            "INGOT_BAND_KERNEL=multiply_bands_" + name,
            "INGOT_DIRECT_KERNEL=multiply_" + name,
        ] + vectors,
        deps = [":integer_kernel", "//core/quant:pieces"],
        **common
    )
