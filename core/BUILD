load("//tools/build:rules.bzl", "ingot_library")

package(default_visibility = ["//:core_and_above"])

ingot_library(
    name = "error",
    srcs = ["error.cc"],
    hdrs = ["error.h"],
)

ingot_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":error",
        "@googletest",
    ],
)
