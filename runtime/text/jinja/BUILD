load("//tools/build:rules.bzl", "SMALL", "ingot_library", "ingot_test")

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
        "@xxhash",
    ],
)

ingot_test(
    name = "template_test",
    data = ["//testdata:jinja"],
    deps = [
        ":jinja",
        "//core:testing",
        "//core/io:file",
        "//core/io:json",
    ],
)

ingot_test(
    name = "budget_test",
    size = "medium",
    deps = [
        ":jinja",
        "//core:testing",
    ],
)
