load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

cc_binary(
    name = "generate",
    srcs = ["generate.c"],
    deps = ["//runtime:ingot"],
)

cc_binary(
    name = "batch",
    srcs = ["batch.c"],
    deps = ["//runtime:ingot"],
)

cc_binary(
    name = "chat",
    srcs = ["chat.cc"],
    copts = ["-std=c++17"],
    deps = ["//runtime:ingot_lean"],
)

cc_binary(
    name = "search",
    srcs = ["search.cc"],
    copts = ["-std=c++17"],
    deps = ["//runtime:ingot"],
)

cc_binary(
    name = "qat",
    srcs = ["qat.cc"],
    copts = ["-std=c++20"],
    deps = ["//tools/toolkit"],
)

cc_binary(
    name = "train",
    srcs = ["train.cc"],
    copts = ["-std=c++20"],
    deps = ["//tools/toolkit"],
)

sh_test(
    name = "examples_test",
    size = "small",
    srcs = ["examples_test.sh"],
    data = [
        "generate.py",
        ":batch",
        ":chat",
        ":generate",
        ":qat",
        ":search",
        "//runtime:libingot.so",
        "//testdata:embedding",
        "//testdata:encoders",
        "//tools:ingot",
    ],
)
