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
        "//core/io:other_formats",
        "//core/io:pytorch_file",
        "//core/io:safetensors",
        "//core/quant:quantizer",
        "//core/quant:scheme",
        "//core/quant:weight",
        "//runtime/model:family",
        "//runtime/model:health",
        "//runtime/model:hugging_face",
        "//runtime/model:model_data",
        "//runtime/model:spec",
        "//runtime/model:tokenizer_files",
        "//runtime/text:regex",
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
