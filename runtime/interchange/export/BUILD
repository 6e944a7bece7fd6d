load("//tools/build:rules.bzl", "COLD", "ingot_library", "ingot_test")

package(default_visibility = ["//:runtime_and_above"])

ingot_library(
    name = "export",
    srcs = [
        "compressed_tensors.cc",
        "gguf.cc",
        "vllm.cc",
        "vllm.h",
    ],
    hdrs = ["export.h"],
    copts = COLD,
    deps = [
        ":compressed_model",
        ":gguf_tensors",
        ":gguf_tokenizer",
        ":hugging_face_files",
        ":model_facts",
        ":staged_folder",
        "//core:error",
        "//core:util",
        "//core/io:file",
        "//core/io:json",
        "//runtime/interchange/gguf:blocks",
        "//runtime/model:health",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "model_facts",
    srcs = [
        "architecture.cc",
        "differences.cc",
        "gguf_encoder.cc",
        "stored_grids.cc",
        "vocabulary.cc",
    ],
    hdrs = [
        "architecture.h",
        "differences.h",
        "gguf_encoder.h",
        "stored_grids.h",
        "vocabulary.h",
    ],
    copts = COLD,
    deps = [
        ":gguf_file",
        "//core:error",
        "//core/io:json",
        "//runtime/model:family",
        "//runtime/model:hugging_face",
        "//runtime/model:model_data",
        "//runtime/model:tokenizer_files",
        "//runtime/text:tokenizer_spec",
    ],
)

ingot_library(
    name = "rows",
    srcs = ["rows.cc"],
    hdrs = ["rows.h"],
    deps = [
        "//core:util",
        "//core/io:byte_sink",
        "//core/quant:weight",
    ],
)

ingot_library(
    name = "gguf_file",
    srcs = ["gguf_file.cc"],
    hdrs = ["gguf_file.h"],
    deps = [
        "//core:tensor",
        "//core:util",
        "//core/io:byte_sink",
        "//core/io:file",
        "//runtime/interchange/gguf:blocks",
    ],
)

ingot_library(
    name = "gguf_tensors",
    srcs = [
        "gguf_blocks.cc",
        "gguf_blocks.h",
        "gguf_tensors.cc",
    ],
    hdrs = ["gguf_tensors.h"],
    deps = [
        ":gguf_file",
        ":model_facts",
        ":rows",
        "//core:backend",
        "//core:error",
        "//core/quant:scheme",
        "//core/quant:weight",
        "//runtime/interchange/gguf:blocks",
        "//runtime/interchange/gguf:places",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "gguf_tokenizer",
    srcs = [
        "gguf_chat.cc",
        "gguf_chat.h",
        "gguf_subwords.cc",
        "gguf_subwords.h",
        "gguf_tokenizer.cc",
    ],
    hdrs = ["gguf_tokenizer.h"],
    copts = COLD,
    deps = [
        ":gguf_file",
        ":model_facts",
        "//core:error",
        "//core/io:json",
        "//runtime/interchange/gguf:tokens",
        "//runtime/model:model_data",
        "//runtime/text:sentencepiece",
        "//runtime/text:subwords",
        "//runtime/text:tokenizer_json",
    ],
)

ingot_library(
    name = "compressed_model",
    srcs = [
        "compressed_layer.cc",
        "compressed_layer.h",
        "compressed_model.cc",
        "float_tensors.cc",
        "float_tensors.h",
        "stored_form.cc",
        "stored_form.h",
    ],
    hdrs = ["compressed_model.h"],
    deps = [
        ":model_facts",
        ":rows",
        "//core:error",
        "//core:util",
        "//core/io:json",
        "//core/io:safetensors",
        "//core/quant:weight",
        "//runtime/model:family",
        "//runtime/model:model_data",
        "//runtime/model:stored_layers",
    ],
)

ingot_library(
    name = "hugging_face_files",
    srcs = ["hugging_face_files.cc"],
    hdrs = ["hugging_face_files.h"],
    copts = COLD,
    deps = [
        ":model_facts",
        "//core:util",
        "//core/io:json",
        "//runtime/model:model_data",
        "//runtime/model:tokenizer_files",
    ],
)

ingot_library(
    name = "staged_folder",
    srcs = ["staged_folder.cc"],
    hdrs = ["staged_folder.h"],
    copts = COLD,
    deps = [
        "//core:error",
        "//core/io:file",
    ],
)

ingot_library(
    name = "testing",
    testonly = True,
    hdrs = [
        "test_readers.h",
        "testing.h",
    ],
    data = ["//testdata:tiny_models"],
    deps = [
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:file",
        "//core/io:json",
        "//core/io:safetensors",
        "//runtime/model:hugging_face",
    ],
)

ingot_test(
    name = "gguf_test",
    deps = [
        ":gguf_testing",
        "//core/quant:scheme",
    ],
)

ingot_test(
    name = "compressed_tensors_test",
    deps = [
        ":export",
        ":testing",
        "//core/quant:scheme",
    ],
)

ingot_library(
    name = "gguf_testing",
    testonly = True,
    hdrs = ["gguf_testing.h"],
    deps = [
        ":export",
        ":testing",
    ],
)

ingot_test(
    name = "gguf_tokenizer_test",
    data = ["//testdata/tokenizers"],
    deps = [":gguf_testing"],
)

ingot_test(
    name = "gguf_encoder_test",
    data = [
        "//testdata:encoders",
        "//testdata/tokenizers",
    ],
    deps = [":gguf_testing"],
)
