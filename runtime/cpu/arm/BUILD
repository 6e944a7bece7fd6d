load("//tools/build:rules.bzl", "ingot_library")

ingot_library(
    name = "kernels",
    hdrs = ["kernels.h"],
    visibility = ["//runtime/cpu:__pkg__"],
    deps = [
        "//runtime/cpu:integer_kernel",
        "//runtime/cpu:isa",
    ],
)
