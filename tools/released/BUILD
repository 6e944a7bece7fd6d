load("//tools/build:rules.bzl", "ingot_binary", "ingot_test")

ingot_binary(
    name = "record_from_library",
    testonly = True,
    srcs = ["record_from_library.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = ["//tools/toolkit"],
)

ingot_test(
    name = "files_test",
    size = "medium",
    data = ["//testdata:released"],
    deps = [
        "//core:tensor_testing",
        "//core/io:safetensors",
        "//tools:command_testing",
        "//tools/toolkit",
        "@xxhash",
    ],
)

ingot_test(
    name = "command_test",
    data = [
        "//testdata:embedding",
        "//testdata:encoders",
    ],
    deps = ["//tools:command_testing"],
)

ingot_test(
    name = "toolkit_test",
    data = [
        "//testdata:embedding",
        "//testdata:encoders",
    ],
    deps = [
        "//core:testing",
        "//tools/toolkit",
    ],
)
