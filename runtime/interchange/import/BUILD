load("//tools/build:rules.bzl", "ingot_library", "ingot_test")

package(default_visibility = ["//:runtime_and_above"])

ingot_library(
    name = "import",
    srcs = [
        "adapter.cc",
        "adapter_config.cc",
        "adapter_folder.cc",
        "adapter_folder.h",
        "compressed_config.cc",
        "compressed_config.h",
        "compressed_layers.cc",
        "compressed_layers.h",
        "compressed_rounding.cc",
        "compressed_rounding.h",
        "description.cc",
        "description.h",
        "gguf_model.cc",
        "gguf_model.h",
        "gguf_spec.cc",
        "gguf_spec.h",
        "gguf_text.cc",
        "gguf_text.h",
        "import.cc",
        "meta_params.cc",
        "meta_params.h",
        "naming.cc",
        "naming.h",
        "other_quantizers.cc",
        "other_quantizers.h",
        "stored_layer.cc",
        "stored_layer.h",
        "torchao_layers.cc",
        "torchao_layers.h",
        "weight_files.cc",
        "weight_files.h",
        "word_format.cc",
        "word_format.h",
        "word_layers.cc",
        "word_layers.h",
    ],
    hdrs = [
        "adapter.h",
        "adapter_config.h",
        "import.h",
    ],
    deps = [
        "//core:error",
        "//core:tensor",
        "//core:thread_pool",
        "//core:util",
        "//core/io:file",
        "//core/io:json",
        "//core/io:json_file",
        "//core/io:json_integer",
        "//core/io:limits",
        "//core/io:pytorch_file",
        "//core/io:safetensors",
        "//core/quant:quantizer",
        "//core/quant:rows",
        "//core/quant:scheme",
        "//core/quant:weight",
        "//runtime/interchange/gguf:contents",
        "//runtime/interchange/gguf:places",
        "//runtime/interchange/gguf:tokens",
        "//runtime/model:adapter",
        "//runtime/model:family",
        "//runtime/model:health",
        "//runtime/model:hugging_face",
        "//runtime/model:model_data",
        "//runtime/model:spec",
        "//runtime/model:stored_layers",
        "//runtime/model:tokenizer_files",
        "//runtime/text:regex",
        "//runtime/text:sentencepiece",
        "//runtime/text:tokenizer",
    ],
)

ingot_test(
    name = "import_test",
    data = [
        "//testdata:checkpoints",
        "//testdata:tiny_models",
    ],
    deps = [
        ":import",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:pytorch_file",
        "//core/io:safetensors",
        "//runtime:session",
    ],
)

ingot_test(
    name = "folders_test",
    data = [
        "//testdata:checkpoints",
        "//testdata:tiny_models",
    ],
    deps = [
        ":import",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:safetensors",
        "//runtime:session",
    ],
)

ingot_library(
    name = "quantized_files_testing",
    testonly = True,
    hdrs = ["quantized_files_testing.h"],
    deps = [
        ":import",
        "//core/io:safetensors",
        "//runtime/interchange/export",
        "//runtime/interchange/export:testing",
        "@zlib",
    ],
)

ingot_test(
    name = "quantized_files_test",
    data = [
        "//testdata:checkpoints",
        "//testdata/tokenizers",
    ],
    deps = [
        ":quantized_files_testing",
        "//runtime:session",
        "//runtime/interchange/export:gguf_file",
        "//runtime/interchange/gguf:contents",
    ],
)

ingot_test(
    name = "gguf_files_test",
    data = [
        "//testdata:checkpoints",
        "//testdata/tokenizers",
    ],
    deps = [
        ":quantized_files_testing",
        "//runtime:session",
        "//runtime/interchange/export:gguf_file",
        "//runtime/interchange/gguf:contents",
    ],
)
