load("//tools/build:rules.bzl", "by_processor", "ingot_binary", "ingot_library", "ingot_test")

_ARM = ["@platforms//cpu:aarch64"]

_ARCHITECTURES = {
    "neon": "armv8-a",
    "neon_dot": "armv8.2-a+dotprod",
    "neon_i8mm": "armv8.2-a+dotprod+i8mm",
}

# The source, the function that it defines, and the instruction set.
_BUILDS = [
    ("direct_kernel", "multiply_directly", "neon"),
    ("direct_kernel", "multiply_directly", "neon_dot"),
    ("panel_kernel", "multiply_by_panels", "neon_dot"),
    ("panel_kernel", "multiply_by_panels", "neon_i8mm"),
]

ingot_library(
    name = "kernels",
    srcs = by_processor(
        arm = ["kernels.cc"],
        x86 = [],
    ),
    hdrs = ["kernels.h"],
    visibility = ["//runtime/cpu:__pkg__"],
    deps = [
        ":builds",
        "//runtime/cpu:integer_kernel",
        "//runtime/cpu:isa",
    ] + by_processor(
        arm = [source + "_" + isa for source, _, isa in _BUILDS],
        x86 = [],
    ),
)

ingot_library(
    name = "builds",
    hdrs = ["builds.h"],
    deps = ["//runtime/cpu:integer_kernel"],
)

[
    ingot_library(
        name = source + "_" + isa,
        srcs = [
            source + ".cc",
            "weights.h",
        ],
        copts = [
            "-march=" + _ARCHITECTURES[isa],
            # This pass moves every load to the start of a loop, and then has to spill them.
            "-fno-schedule-insns",
            # This one copies each vector of sums once more.
            "-mearly-ra=none",
            # Nothing unwinds through the kernels, and they have no buffer that input could overrun.
            "-fno-exceptions",
            "-fno-stack-protector",
        ],
        local_defines = ["INGOT_KERNEL=%s_%s" % (function, isa)],
        target_compatible_with = _ARM,
        deps = [
            ":builds",
            "//core/quant:pieces",
        ],
    )
    for source, function, isa in _BUILDS
]

ingot_binary(
    name = "one_product",
    srcs = ["one_product.cc"],
    # Tracing the dynamic loader would take longer than tracing the kernel.
    linkopts = ["-static"],
    target_compatible_with = _ARM,
    deps = [":kernels"],
)

ingot_test(
    name = "kernels_test",
    target_compatible_with = _ARM,
    deps = [
        "//core:tensor_testing",
        "//core:testing",
        "//core/quant:scheme",
        "//runtime/cpu:backend",
    ],
)
