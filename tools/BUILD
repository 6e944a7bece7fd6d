load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools/build:rules.bzl", "by_processor", "ingot_binary", "ingot_library", "ingot_test")

ingot_library(
    name = "main",
    srcs = ["ingot.cc"],
    deps = ["//tools/cli:main"],
)

ingot_binary(
    name = "ingot",
    visibility = ["//visibility:public"],
    deps = [":main"] + by_processor(
        arm = ["//runtime/cuda:none"],
        x86 = ["//runtime/cuda:training_backend"],
    ),
)

ingot_binary(
    name = "ingot_on_shim",
    testonly = True,
    deps = [
        ":main",
        "//runtime/cuda:on_shim",
    ],
)

sh_test(
    name = "ingot_on_shim_test",
    srcs = ["ingot_on_shim_test.sh"],
    data = [
        ":ingot_on_shim",
        "//testdata:tiny_llama",
    ],
)

ingot_library(
    name = "command_testing",
    testonly = True,
    hdrs = ["command_testing.h"],
    data = [
        ":ingot",
        "//testdata:tiny_gpt2",
        "//testdata:tiny_llama",
    ],
    visibility = ["//:tools_layer"],
    deps = [
        "//core:testing",
        "//core/io:file",
        "//core/io:json",
    ],
)

ingot_test(
    name = "ingot_test",
    size = "medium",
    deps = [":command_testing"],
)

ingot_test(
    name = "qat_command_test",
    size = "medium",
    deps = [
        ":command_testing",
        "//core:tensor_testing",
        "//core/io:safetensors",
    ],
)

ingot_test(
    name = "encoder_command_test",
    data = ["//testdata:encoders"],
    deps = [
        ":command_testing",
        "//core/io:safetensors",
    ],
)

ingot_test(
    name = "qat_run_test",
    size = "medium",
    deps = [":command_testing"],
)

ingot_test(
    name = "convert_command_test",
    data = ["//testdata:checkpoints"],
    deps = [":command_testing"],
)

ingot_test(
    name = "bench_command_test",
    size = "medium",
    deps = [":command_testing"],
)

ingot_test(
    name = "cluster_command_test",
    size = "large",
    data = [":ingot_on_shim"],
    tags = ["block-network"],
    deps = [
        ":command_testing",
        "//core/cluster:launcher_testing",
        "//runtime/hub:mock_hub",
    ],
)

ingot_test(
    name = "fine_tuning_command_test",
    size = "medium",
    data = ["//testdata:released"],
    deps = [
        ":command_testing",
        "//core/io:safetensors",
    ],
)

ingot_library(
    name = "model_testing",
    testonly = True,
    hdrs = ["model_testing.h"],
    data = ["//testdata:tiny_llama"],
    visibility = ["//:tools_layer"],
    deps = [
        "//core:testing",
        "//core/io:file",
        "//core/io:json",
        "//core/io:safetensors",
    ],
)

ingot_test(
    name = "chat_command_test",
    data = ["//testdata:embedding"],
    linkopts = ["-lutil"],
    deps = [":command_testing"],
)

ingot_test(
    name = "export_command_test",
    size = "medium",
    deps = [
        ":command_testing",
        "//runtime/interchange/export:testing",
        "//runtime/model:model_file",
    ],
)

ingot_test(
    name = "budget_command_test",
    size = "medium",
    data = ["//testdata:tiny_models"],
    deps = [
        ":command_testing",
        "//runtime/model:model_file",
    ],
)

ingot_test(
    name = "encoder_training_command_test",
    size = "medium",
    data = ["//testdata:encoders"],
    deps = [":command_testing"],
)

ingot_test(
    name = "answers_command_test",
    data = [
        "//testdata:checkpoints",
        "//testdata:embedding",
    ],
    deps = [
        ":command_testing",
        "//core:tensor_testing",
        "//core/io:safetensors",
    ],
)
