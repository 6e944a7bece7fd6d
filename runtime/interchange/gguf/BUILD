load("//tools/build:rules.bzl", "ingot_library")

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
    deps = ["//runtime/model:family"],
)
