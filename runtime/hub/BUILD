load("//tools/build:rules.bzl", "COLD", "QUICK", "ingot_library", "ingot_test")

package(default_visibility = ["//:runtime_and_above"])

ingot_library(
    name = "hub",
    srcs = ["hub.cc"],
    hdrs = ["hub.h"],
    copts = COLD,
    deps = [
        ":cache",
        ":digest",
        ":partial_blob",
        ":remote",
        ":settings",
        "//core:error",
        "//core/io:file",
        "//core/io:shard_index",
        "//runtime/model:sentence_modules",
    ],
)

ingot_library(
    name = "cache",
    srcs = ["cache.cc"],
    hdrs = ["cache.h"],
    copts = COLD,
    deps = [
        ":digest",
        "//core:error",
        "//core/io:file",
    ],
)

ingot_library(
    name = "digest",
    srcs = ["digest.cc"],
    hdrs = ["digest.h"],
    deps = [
        "//core:error",
        "@libcrypto",
    ],
)

ingot_library(
    name = "http",
    srcs = ["http.cc"],
    hdrs = ["http.h"],
    copts = COLD,
    deps = [
        ":settings",
        "//core:error",
        "//core:util",
        "@curl",
    ],
)

ingot_library(
    name = "partial_blob",
    srcs = ["partial_blob.cc"],
    hdrs = ["partial_blob.h"],
    copts = COLD,
    deps = ["//core:error"],
)

ingot_library(
    name = "remote",
    srcs = ["remote.cc"],
    hdrs = ["remote.h"],
    copts = COLD,
    deps = [
        ":cache",
        ":digest",
        ":http",
        ":partial_blob",
        ":settings",
        "//core:error",
    ],
)

ingot_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    copts = COLD,
    deps = [
        "//core:error",
        "//core/io:file",
    ],
)

ingot_library(
    name = "mock_hub",
    testonly = True,
    srcs = ["mock_hub.cc"],
    hdrs = ["mock_hub.h"],
    deps = [
        ":digest",
        ":loopback_server",
        "//core:error",
    ],
)

ingot_test(
    name = "digest_test",
    deps = [
        ":digest",
        "//core:testing",
    ],
)

ingot_test(
    name = "hub_test",
    size = "medium",
    srcs = [
        "hub_test.cc",
        "hub_testing.h",
        "revisions_test.cc",
        "transfer_test.cc",
    ],
    deps = [
        ":hub",
        ":mock_hub",
        ":partial_blob",
        "//core:testing",
        "//core/io:file",
    ],
)

ingot_test(
    name = "settings_test",
    deps = [
        ":settings",
        "//core:testing",
    ],
)

ingot_library(
    name = "loopback_server",
    testonly = True,
    srcs = ["loopback_server.cc"],
    hdrs = ["loopback_server.h"],
    copts = QUICK,
    deps = [
        "//core:error",
        "@httplib",
    ],
)
