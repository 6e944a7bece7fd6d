load("//tools/build:rules.bzl", "COLD", "ingot_library", "ingot_test")

package(default_visibility = ["//:ptq_and_above"])

ingot_library(
    name = "report",
    srcs = ["report.cc"],
    hdrs = ["report.h"],
    copts = COLD,
    deps = [
        ":html",
        ":mix_section",
        ":plot",
        "//core:error",
    ],
)

ingot_library(
    name = "mix_section",
    srcs = ["mix_section.cc"],
    hdrs = ["mix_section.h"],
    copts = COLD,
    deps = [":plot"],
)

ingot_library(
    name = "plot",
    srcs = ["plot.cc"],
    hdrs = ["plot.h"],
    copts = COLD,
    deps = [
        ":html",
        "//core:error",
    ],
)

ingot_library(
    name = "html",
    srcs = ["html.cc"],
    hdrs = ["html.h"],
    copts = COLD,
    deps = [
        "//core:error",
        "@utf8proc",
    ],
)

ingot_test(
    name = "report_test",
    deps = [
        ":html",
        ":plot",
        ":report",
        "//core:error",
    ],
)

ingot_library(
    name = "layer_text",
    hdrs = ["layer_text.h"],
    deps = ["//core:backend"],
)

ingot_library(
    name = "figure",
    hdrs = ["figure.h"],
    deps = ["//core:error"],
)
