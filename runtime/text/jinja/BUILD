load("//tools/build:rules.bzl", "SMALL", "ingot_library")

ingot_library(
    name = "jinja",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["*_test.cc"],
    ),
    hdrs = [
        "template.h",
        "text.h",
        "value.h",
    ],
    copts = SMALL,
    visibility = ["//:runtime_and_above"],
    deps = [
        "//core:error",
        "//core/io:json",
        "//core/io:limits",
        "//runtime/text:unicode",
        "@utf8proc",
    ],
)
