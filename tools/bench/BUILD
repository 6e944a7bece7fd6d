load("//tools/build:rules.bzl", "COLD", "ingot_library")

package(default_visibility = ["//:tools_layer"])

ingot_library(
    name = "limits",
    srcs = ["limits.cc"],
    hdrs = ["limits.h"],
    copts = ["-O3"],
    deps = [
        "//core:thread_pool",
        "//runtime/cpu:isa",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "peer",
    srcs = ["peer.cc"],
    hdrs = ["peer.h"],
    copts = COLD,
    deps = [
        "//core/io:file",
        "//core/io:json",
        "//runtime/interchange/export",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "profile",
    srcs = ["profile.cc"],
    hdrs = ["profile.h"],
    copts = COLD,
    deps = [
        "//core:backend",
        "//core:error",
    ],
)
