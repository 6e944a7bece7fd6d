load("//tools/build:rules.bzl", "QUICK", "ingot_binary", "ingot_library", "ingot_test")

package(default_testonly = True)

ingot_library(
    name = "small_model",
    srcs = ["small_model.cc"],
    hdrs = ["small_model.h"],
    copts = QUICK,
    visibility = ["//:tools_layer"],
    deps = [
        "//core:util",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "mutation",
    srcs = ["mutation.cc"],
    hdrs = ["mutation.h"],
    copts = QUICK,
    visibility = ["//:tools_layer"],
    deps = [
        "//core:util",
        "//core/io:json",
    ],
)

ingot_library(
    name = "targets",
    srcs = [
        "answer_targets.cc",
        "data_targets.cc",
        "encoder_targets.cc",
        "model_targets.cc",
        "pytorch_targets.cc",
        "quantized_targets.cc",
        "reader_targets.cc",
        "targets.cc",
        "template_targets.cc",
        "tokenizer_targets.cc",
    ],
    hdrs = ["targets.h"],
    copts = QUICK,
    data = [
        "//testdata:checkpoints",
        "//testdata:encoders",
        "//testdata:jinja",
        "//testdata:tiny_models",
        "//testdata/tokenizers",
    ],
    deps = [
        ":small_model",
        "//core:reference_backend",
        "//core:util",
        "//core/io:container",
        "//core/io:file",
        "//core/io:json",
        "//core/io:json_records",
        "//core/io:pytorch_file",
        "//ptq:evaluate_encoder",
        "//ptq/data:dataset",
        "//ptq/data:reader",
        "//runtime:encoder",
        "//runtime/constraints:testing",
        "//runtime/cpu:backend",
        "//runtime/interchange/export",
        "//runtime/interchange/export:gguf_file",
        "//runtime/interchange/gguf:blocks",
        "//runtime/interchange/import",
        "//runtime/model:hugging_face",
        "//runtime/model:model_file",
        "//runtime/model:token_rules",
        "//runtime/model:tokenizer_files",
        "//runtime/model:transformer",
        "//runtime/queries",
        "//runtime/text:tokenizer",
        "//runtime/text:unicode",
        "//runtime/text/jinja",
        "//tools/serve:service",
        "@libzip",
        "@xxhash",
        "@zlib",
    ],
)

# Apart from the program, so that the ordinary build compiles and lints it.
ingot_library(
    name = "entry_points",
    srcs = ["fuzzer.cc"],
    copts = QUICK,
    deps = [
        ":mutation",
        ":targets",
    ],
    alwayslink = True,
)

# libFuzzer has the main function, so only tools/fuzz/run can link this.
ingot_binary(
    name = "fuzzer",
    tags = ["manual"],
    deps = [":entry_points"],
)

ingot_test(
    name = "targets_test",
    deps = [
        ":mutation",
        ":targets",
        "//core:testing",
    ],
)

ingot_test(
    name = "findings_test",
    deps = [
        ":targets",
        "//core:testing",
        "//core/io:json",
    ],
)
