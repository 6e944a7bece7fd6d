load("//tools/build:rules.bzl", "SMALL", "ingot_library", "ingot_test")

package(default_visibility = ["//:core_and_above"])

ingot_library(
    name = "byte_sink",
    hdrs = ["byte_sink.h"],
    deps = [
        ":file",
        "//core:util",
    ],
)

ingot_library(
    name = "limits",
    hdrs = ["limits.h"],
    deps = ["//core:error"],
)

ingot_library(
    name = "limits_testing",
    testonly = True,
    hdrs = ["limits_testing.h"],
    deps = ["//core:testing"],
)

ingot_library(
    name = "other_formats",
    hdrs = ["other_formats.h"],
    deps = ["//core:error"],
)

ingot_library(
    name = "file",
    srcs = [
        "file.cc",
        "temporaries.cc",
        "watched_files.cc",
    ],
    hdrs = [
        "descriptor.h",
        "file.h",
        "system_error.h",
        "temporaries.h",
        "watched_files.h",
    ],
    copts = SMALL,
    deps = ["//core:error"],
)

ingot_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    copts = SMALL,
    deps = [
        ":limits",
        "//core:error",
        "@nlohmann_json",
    ],
)

ingot_library(
    name = "safetensors",
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    copts = SMALL,
    deps = [
        ":byte_sink",
        ":file",
        ":json",
        ":limits",
        ":other_formats",
        "//core:error",
        "//core:tensor",
        "//core:util",
    ],
)

ingot_library(
    name = "container",
    srcs = ["container.cc"],
    hdrs = ["container.h"],
    copts = SMALL,
    deps = [
        ":json",
        ":safetensors",
        "//core:error",
        "//core:tensor",
        "//core:util",
        "@xxhash",
    ],
)

ingot_library(
    name = "text_file",
    srcs = ["text_file.cc"],
    hdrs = ["text_file.h"],
    copts = SMALL,
    deps = [
        ":limits",
        "//core:error",
        "//core:util",
    ],
)

ingot_library(
    name = "json_integer",
    hdrs = ["json_integer.h"],
    deps = [":json"],
)

ingot_library(
    name = "json_file",
    hdrs = ["json_file.h"],
    deps = [
        ":json",
        ":text_file",
    ],
)

ingot_library(
    name = "shard_index",
    srcs = ["shard_index.cc"],
    hdrs = ["shard_index.h"],
    copts = SMALL,
    deps = [
        ":json_file",
        "//core:error",
    ],
)

ingot_test(
    name = "container_test",
    deps = [
        ":container",
        ":file",
        ":safetensors",
        "//core:tensor_testing",
        "//core:testing",
    ],
)

ingot_test(
    name = "file_test",
    deps = [
        ":file",
        ":text_file",
        "//core:testing",
    ],
)

ingot_library(
    name = "pytorch_file",
    srcs = [
        "pickle.cc",
        "pickle.h",
        "pytorch_file.cc",
        "zip_file.cc",
        "zip_file.h",
    ],
    hdrs = ["pytorch_file.h"],
    deps = [
        ":file",
        ":limits",
        ":other_formats",
        "//core:error",
        "//core:tensor",
        "//core:util",
        "@libzip",
    ],
)

ingot_test(
    name = "pytorch_file_test",
    data = ["//testdata:checkpoints"],
    deps = [
        ":file",
        ":limits",
        ":limits_testing",
        ":pytorch_file",
        ":safetensors",
        "//core:tensor_testing",
        "//core:testing",
        "@libzip",
    ],
)

ingot_library(
    name = "scratch_file",
    srcs = ["scratch_file.cc"],
    hdrs = ["scratch_file.h"],
    deps = [
        ":file",
        "//core:error",
        "//core:tensor",
        "//core:util",
    ],
)

ingot_library(
    name = "text_stream",
    srcs = [
        "binary_formats.cc",
        "binary_formats.h",
        "text_stream.cc",
    ],
    hdrs = ["text_stream.h"],
    deps = [
        "//core:error",
        "//core:util",
        "@libiconv",
        "@zlib",
    ],
)

ingot_library(
    name = "json_records",
    srcs = ["json_records.cc"],
    hdrs = ["json_records.h"],
    deps = [
        ":limits",
        ":record_json",
        ":text_stream",
        "//core:error",
    ],
)

ingot_library(
    name = "record_json",
    srcs = ["record_json.cc"],
    hdrs = ["record_json.h"],
    deps = [
        ":limits",
        "//core:error",
        "@nlohmann_json",
    ],
)

ingot_library(
    name = "csv_rows",
    srcs = ["csv_rows.cc"],
    hdrs = ["csv_rows.h"],
    deps = [
        ":limits",
        ":text_stream",
        "//core:error",
        "@libcsv",
    ],
)
