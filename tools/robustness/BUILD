load("//tools/build:rules.bzl", "ingot_library", "ingot_test")

ingot_library(
    name = "disk_faults",
    testonly = True,
    srcs = ["disk_faults.cc"],
    hdrs = ["disk_faults.h"],
    deps = ["//core:error"],
)

ingot_test(
    name = "damage_test",
    size = "medium",
    data = ["//testdata:embedding"],
    deps = [
        "//core/io:container",
        "//qat:checkpoint",
        "//runtime:session",
        "//runtime/cpu:backend",
        "//runtime/model:model_file",
        "//tools:command_testing",
        "//tools/fuzz:mutation",
        "//tools/fuzz:small_model",
    ],
)

ingot_test(
    name = "faults_test",
    size = "medium",
    deps = [
        ":disk_faults",
        "//core:testing",
        "//core/io:file",
        "//qat:checkpoint",
        "//runtime/hub",
        "//runtime/hub:mock_hub",
        "//runtime/interchange/export",
        "//runtime/model:model_file",
        "//tools/fuzz:small_model",
    ],
)

ingot_test(
    name = "limits_test",
    size = "medium",
    data = [
        "//testdata:tiny_models",
        "//testdata/tokenizers",
    ],
    deps = [
        "//core/io:file",
        "//core/io:limits",
        "//core/io:limits_testing",
        "//core/io:safetensors",
        "//ptq:recipe",
        "//runtime/model:hugging_face",
        "//runtime/text:tokenizer",
    ],
)

ingot_test(
    name = "saved_by_people_test",
    deps = ["//tools:command_testing"],
)

ingot_test(
    name = "lost_work_test",
    size = "medium",
    deps = [
        "//tools:command_testing",
        "//tools:model_testing",
    ],
)

ingot_test(
    name = "wrong_results_test",
    size = "medium",
    data = ["//testdata:released"],
    deps = [
        "//core/io:safetensors",
        "//tools:command_testing",
        "//tools:model_testing",
    ],
)

ingot_test(
    name = "verb_faults_test",
    size = "medium",
    deps = [
        ":disk_faults",
        "//tools:command_testing",
    ],
)
