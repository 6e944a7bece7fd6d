load("//tools/build:rules.bzl", "SMALL", "ingot_library", "ingot_test")

package(default_visibility = ["//:runtime_and_above"])

# It leaves the choice of //runtime/constraints or its :absent to its user.
ingot_library(
    name = "queries",
    srcs = [
        "answer_reader.cc",
        "query.cc",
        "scheduler.cc",
    ],
    hdrs = [
        "answer_reader.h",
        "query.h",
        "scheduler.h",
    ],
    copts = SMALL,
    deps = [
        "//core:error",
        "//core:util",
        "//runtime:conversations",
        "//runtime:model",
        "//runtime/constraints:guide",
        "//runtime/cpu:own_kernels",
        "@xxhash",
    ],
)

ingot_library(
    name = "scheduler_thread",
    srcs = ["scheduler_thread.cc"],
    hdrs = ["scheduler_thread.h"],
    copts = SMALL,
    deps = [":queries"],
)

ingot_test(
    name = "query_test",
    deps = [
        ":queries",
        "//core:testing",
        "//core/io:json",
        "//runtime:session",
        "//runtime/constraints:testing",
    ],
)

ingot_test(
    name = "scheduler_test",
    data = ["//testdata:tiny_models"],
    deps = [
        ":queries",
        ":scheduler_thread",
        "//core:testing",
        "//core:util",
        "//runtime:session",
        "//runtime/constraints:testing",
    ],
)
