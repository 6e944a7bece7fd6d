load("//tools/build:rules.bzl", "SMALL", "ingot_library", "ingot_test")

package(default_visibility = ["//:runtime_and_above"])

ingot_library(
    name = "spec",
    srcs = [
        "blocks.cc",
        "encoder_spec.cc",
        "graph.cc",
        "spec.cc",
    ],
    hdrs = [
        "encoder_spec.h",
        "graph.h",
        "spec.h",
    ],
    copts = SMALL,
    deps = [
        "//core:backend",
        "//core:error",
        "//core/io:limits",
    ],
)

ingot_library(
    name = "model_data",
    srcs = ["model_data.cc"],
    hdrs = ["model_data.h"],
    copts = SMALL,
    deps = [
        ":spec",
        "//core:error",
        "//core:sampling",
        "//core/quant:weight",
    ],
)

ingot_library(
    name = "family",
    srcs = [
        "common_keys.cc",
        "config.cc",
        "family.cc",
        "multimodal.cc",
        "rope_config.cc",
        "rope_config.h",
    ] + glob(["families/*"]),
    hdrs = [
        "common_keys.h",
        "config.h",
        "family.h",
        "multimodal.h",
    ],
    copts = SMALL,
    deps = [
        ":spec",
        "//core:tensor",
        "//core:util",
        "//core/io:json",
        "//core/io:limits",
    ],
)

ingot_library(
    name = "stored_layers",
    srcs = ["stored_layers.cc"],
    hdrs = ["stored_layers.h"],
    copts = SMALL,
    deps = [
        ":family",
        ":model_data",
    ],
)

ingot_library(
    name = "token_rules",
    srcs = ["token_rules.cc"],
    hdrs = ["token_rules.h"],
    copts = SMALL,
    deps = [
        ":model_data",
        "//core/io:json_integer",
        "//runtime/text:stop_strings",
    ],
)

ingot_library(
    name = "tokenizer_files",
    srcs = [
        "chat_template.cc",
        "encoder_tokenizer.cc",
        "tokenizer_files.cc",
    ],
    hdrs = [
        "chat_template.h",
        "encoder_tokenizer.h",
        "tokenizer_files.h",
    ],
    copts = SMALL,
    deps = [
        ":family",
        ":model_data",
        "//core/io:file",
        "//core/io:json",
        "//core/io:json_file",
        "//core/io:limits",
        "//core/io:other_formats",
        "//core/io:text_file",
        "//runtime/text:bpe",
        "//runtime/text:tokenizer",
        "//runtime/text:tokenizer_version",
        "//runtime/text:unicode",
    ],
)

ingot_library(
    name = "sentence_modules",
    srcs = ["sentence_modules.cc"],
    hdrs = ["sentence_modules.h"],
    copts = SMALL,
    deps = [
        "//core/io:file",
        "//core/io:json",
        "//core/io:limits",
        "//core/io:text_file",
    ],
)

ingot_library(
    name = "hugging_face",
    srcs = [
        "encoder_files.cc",
        "generation_config.cc",
        "hugging_face.cc",
    ],
    hdrs = [
        "encoder_files.h",
        "generation_config.h",
        "hugging_face.h",
    ],
    copts = SMALL,
    deps = [
        ":family",
        ":model_data",
        ":sentence_modules",
        ":stored_layers",
        ":token_rules",
        ":tokenizer_files",
        "//core/io:file",
        "//core/io:json",
        "//core/io:json_file",
        "//core/io:json_integer",
        "//core/io:safetensors",
        "//core/io:shard_index",
    ],
)

ingot_library(
    name = "model_file",
    srcs = [
        "encoder_json.cc",
        "json_fields.h",
        "model_file.cc",
        "spec_json.cc",
    ],
    hdrs = [
        "encoder_json.h",
        "model_file.h",
        "spec_json.h",
    ],
    copts = SMALL,
    deps = [
        ":health",
        ":model_data",
        ":spec",
        ":token_rules",
        "//core:util",
        "//core/io:container",
        "//core/io:json",
        "//core/io:json_integer",
        "//core/quant:scheme_json",
        "//runtime/text:tokenizer",
    ],
)

ingot_library(
    name = "transformer",
    srcs = [
        "adapter_weights.cc",
        "adapter_weights.h",
        "kv_cache.cc",
        "pass.cc",
        "pass.h",
        "program.cc",
        "transformer.cc",
    ],
    hdrs = [
        "kv_cache.h",
        "program.h",
        "shard.h",
        "transformer.h",
    ],
    copts = SMALL,
    deps = [
        ":adapter",
        ":model_data",
        ":spec",
        "//core:backend",
        "//core:error",
        "//core:hadamard",
        "//core:util",
        "//core/quant:quantizer",
    ],
)

ingot_test(
    name = "hugging_face_test",
    data = [
        "//testdata:tiny_models",
    ],
    deps = [
        ":hugging_face",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:file",
        "//core/io:json",
        "//core/io:safetensors",
    ],
)

ingot_test(
    name = "tokenizer_files_test",
    data = [
        "//testdata:tiny_models",
        "//testdata/tokenizers",
    ],
    deps = [
        ":hugging_face",
        ":model_file",
        ":tokenizer_files",
        "//core:testing",
        "//core/io:container",
        "//core/io:file",
    ],
)

ingot_library(
    name = "origin",
    hdrs = ["origin.h"],
    deps = [
        ":model_data",
        "//core/io:json",
    ],
)

ingot_library(
    name = "health",
    srcs = ["health.cc"],
    hdrs = ["health.h"],
    copts = SMALL,
    deps = [
        ":model_data",
        ":transformer",
        "//core:error",
        "//core/quant:quantizer",
    ],
)

ingot_library(
    name = "identity",
    srcs = ["identity.cc"],
    hdrs = ["identity.h"],
    copts = SMALL,
    deps = [
        ":model_data",
        ":model_file",
        "//core/io:container",
        "@xxhash",
    ],
)

ingot_test(
    name = "graph_test",
    data = ["//testdata:tiny_models"],
    deps = [
        ":hugging_face",
        ":model_file",
        ":spec",
        ":transformer",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime/cpu:backend",
    ],
)

ingot_library(
    name = "adapter",
    srcs = ["adapter.cc"],
    hdrs = ["adapter.h"],
    copts = SMALL,
    deps = [
        "//core:tensor",
        "//core/io:container",
        "//runtime/text:tokenizer",
        "@xxhash",
    ],
)
