load("//tools/build:rules.bzl", "SMALL", "ingot_library", "ingot_test")

package(default_visibility = ["//:runtime_and_above"])

ingot_library(
    name = "guide",
    hdrs = ["guide.h"],
    deps = [
        "//runtime:constraint",
        "//runtime/text:chat_format",
    ],
)

# What links that takes one of these two.
ingot_library(
    name = "constraints",
    srcs = [
        "call_layout.cc",
        "call_parser.cc",
        "ebnf.cc",
        "ebnf.h",
        "guide.cc",
        "regex.cc",
        "regex.h",
        "scalar_rules.cc",
        "scalar_rules.h",
        "schema.cc",
        "schema.h",
        "schema_rules.cc",
        "schema_rules.h",
        "toolbox.cc",
        "toolbox.h",
    ],
    hdrs = [
        "call_layout.h",
        "call_parser.h",
        "notation.h",
    ],
    copts = SMALL,
    deps = [
        ":compiler",
        ":guide",
        "//core:error",
        "//core:util",
        "//core/io:limits",
        "//core/io:record_json",
        "//runtime/text:chat_format",
        "//runtime/text:unicode",
    ],
    alwayslink = True,
)

ingot_library(
    name = "absent",
    srcs = ["absent.cc"],
    copts = SMALL,
    deps = [
        ":guide",
        "//core:error",
    ],
    alwayslink = True,
)

ingot_library(
    name = "compiler",
    srcs = ["compiler.cc"],
    hdrs = ["compiler.h"],
    implementation_deps = ["@xgrammar"],
    visibility = ["//visibility:private"],
    deps = [
        "//core:error",
        "//core:util",
        "//runtime:constraint",
        "//runtime/text:tokenizer",
    ],
)

ingot_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    data = ["//testdata:embedding"],
    deps = [
        ":constraints",
        "//runtime:model",
    ],
)

ingot_test(
    name = "formats_test",
    size = "medium",
    deps = [
        ":testing",
        "//core:testing",
        "//runtime:session",
    ],
)
