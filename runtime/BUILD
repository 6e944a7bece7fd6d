load("//tools/build:rules.bzl", "ingot_library", "ingot_test")

package(default_visibility = ["//:runtime_and_above"])

ingot_library(
    name = "model",
    srcs = ["model.cc"],
    hdrs = ["model.h"],
    deps = [
        "//core:error",
        "//runtime/model:hugging_face",
        "//runtime/model:model_data",
        "//runtime/model:model_file",
        "//runtime/model:transformer",
        "//runtime/text:tokenizer",
    ],
)

ingot_library(
    name = "network",
    srcs = ["network.cc"],
    hdrs = ["network.h"],
    deps = [
        "//core:backend",
        "//core:error",
        "//core/io:container",
        "//runtime/model:model_data",
        "//runtime/model:model_file",
        "//runtime/model:transformer",
    ],
)

ingot_library(
    name = "session",
    srcs = [
        "generation.cc",
        "guesser.cc",
        "guesser.h",
        "session.cc",
    ],
    hdrs = [
        "generation.h",
        "session.h",
    ],
    deps = [
        ":model",
        "//core:backend",
        "//core:error",
        "//core:util",
        "//runtime/cpu:backend",
        "//runtime/text:tokenizer",
    ],
)

ingot_test(
    name = "session_test",
    data = [
        "//testdata:tiny_models",
    ],
    deps = [
        ":session",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:safetensors",
        "//runtime/cpu:backend",
    ],
)

ingot_test(
    name = "generation_test",
    data = ["//testdata:tiny_models"],
    deps = [
        ":session",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime/cpu:backend",
    ],
)
