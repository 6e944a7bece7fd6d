load("//tools/build:rules.bzl", "ingot_library", "ingot_test")

package(default_visibility = ["//:ptq_and_above"])

# Of reader.h, this defines parse_conversation(), which needs no reader of files.
ingot_library(
    name = "layouts",
    srcs = [
        "conversation_builder.cc",
        "conversation_builder.h",
        "fields.cc",
        "fields.h",
        "layouts.cc",
        "layouts.h",
        "messages.cc",
        "messages.h",
        "tool_use.cc",
        "tool_use.h",
    ],
    hdrs = ["reader.h"],
    deps = [
        "//core:error",
        "//core:util",
        "//core/io:record_json",
        "//runtime/text:conversation",
    ],
)

ingot_library(
    name = "reader",
    srcs = [
        "examples.cc",
        "field_reader.cc",
        "field_reader.h",
        "file_start.cc",
        "file_start.h",
        "reader.cc",
        "table_shape.cc",
        "table_shape.h",
    ],
    hdrs = [
        "examples.h",
        "reader.h",
    ],
    deps = [
        ":layouts",
        "//core:error",
        "//core:util",
        "//core/io:csv_rows",
        "//core/io:json_records",
        "//core/io:limits",
        "//core/io:text_stream",
        "//runtime/text:conversation",
    ],
)

ingot_library(
    name = "reader_testing",
    testonly = True,
    hdrs = ["reader_testing.h"],
    deps = [
        ":reader",
        "//core:testing",
    ],
)

ingot_test(
    name = "reader_test",
    size = "medium",
    deps = [
        ":reader",
        ":reader_testing",
        "//core/io:limits",
        "//core/io:limits_testing",
        "@zlib",
    ],
)

ingot_test(
    name = "layouts_test",
    deps = [":reader_testing"],
)

ingot_library(
    name = "dataset",
    srcs = [
        "batcher.cc",
        "dataset.cc",
        "encoder.cc",
        "pinned_template.cc",
    ],
    hdrs = [
        "batcher.h",
        "dataset.h",
        "encoder.h",
        "pinned_template.h",
    ],
    deps = [
        ":reader",
        "//core:error",
        "//core:util",
        "//core/autograd:training_backend",
        "//core/io:scratch_file",
        "//ptq:calibration_data",
        "//ptq:evaluate",
        "//runtime/text:chat_format",
        "//runtime/text:tokenizer",
        "//runtime/text/jinja",
        "@xxhash",
    ],
)

ingot_test(
    name = "examples_test",
    deps = [
        ":reader",
        "//core:testing",
    ],
)
