load("//tools/build:rules.bzl", "ingot_binary")

ingot_binary(
    name = "ingot",
    srcs = ["ingot.cc"],
    visibility = ["//visibility:public"],
    deps = [
        "//tools/cli:command_line",
        "//tools/cli:interrupt",
        "//tools/cli:outputs",
    ],
)
