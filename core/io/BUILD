load("//tools/build:rules.bzl", "ingot_library")

package(default_visibility = ["//:core_and_above"])

ingot_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    deps = ["//core:error"],
)

ingot_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        "//core:error",
        "@nlohmann_json",
    ],
)
