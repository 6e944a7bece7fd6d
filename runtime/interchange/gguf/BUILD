load("//tools/build:rules.bzl", "COLD", "ingot_library")

package(default_visibility = ["//:runtime_and_above"])

ingot_library(
    name = "blocks",
    srcs = ["blocks.cc"],
    hdrs = ["blocks.h"],
    deps = [
        "//core:error",
        "//core/quant:quantizer",
        "//core/quant:scheme",
    ],
)

ingot_library(
    name = "places",
    srcs = ["places.cc"],
    hdrs = ["places.h"],
    copts = COLD,
    deps = ["//runtime/model:family"],
)

ingot_library(
    name = "tokens",
    hdrs = ["tokens.h"],
    deps = ["//runtime/text:tokenizer_version"],
)

ingot_library(
    name = "contents",
    srcs = ["contents.cc"],
    hdrs = ["contents.h"],
    deps = [
        ":blocks",
        "//core:error",
        "//core:tensor",
        "//core:util",
        "//core/io:file",
        "//core/io:limits",
    ],
)
