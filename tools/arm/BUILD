load("//tools/build:rules.bzl", "QUICK", "ingot_binary")

ingot_binary(
    name = "logit_bits",
    testonly = True,
    srcs = ["logit_bits.cc"],
    copts = QUICK,
    deps = [
        "//runtime:encoder",
        "//runtime:session",
        "//runtime/cpu:backend",
        "@xxhash",
    ],
)
