load("//tools/build:rules.bzl", "ingot_binary", "ingot_test")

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

ingot_test(
    name = "ingot_test",
    size = "medium",
    data = [
        ":ingot",
        "//testdata:tiny_gpt2",
        "//testdata:tiny_llama",
    ],
    deps = [
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:file",
        "//core/io:json",
        "//core/io:safetensors",
    ],
)
