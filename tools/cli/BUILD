load("//tools/build:rules.bzl", "COLD", "by_processor", "ingot_library")

package(default_visibility = ["//:tools_layer"])

ingot_library(
    name = "commands_api",
    hdrs = ["commands.h"],
    deps = [
        "//core:sampling",
        "//core/io:json",
        "//ptq/job",
        "//ptq/job:request",
        "//qat/job:request",
        "//runtime/cpu:backend",
    ],
)

ingot_library(
    name = "interrupt",
    srcs = ["interrupt.cc"],
    hdrs = ["interrupt.h"],
    copts = COLD,
    deps = ["//core/io:file"],
)

ingot_library(
    name = "token_ids",
    srcs = ["token_ids.cc"],
    hdrs = ["token_ids.h"],
    copts = COLD,
    deps = ["//core:error"],
)

ingot_library(
    name = "report_text",
    srcs = ["report_text.cc"],
    hdrs = ["report_text.h"],
    copts = COLD,
    deps = [
        ":commands_api",
        "//core:error",
        "//ptq:memory_room",
    ],
)

ingot_library(
    name = "edition",
    hdrs = ["edition.h"],
    deps = ["//core:error"],
)

# What the command has on Arm, in place of all that needs oneDNN, protobuf, curl, libzip or MPI.
ingot_library(
    name = "lean_edition",
    srcs = [
        "lean_edition.cc",
        "lean_models.cc",
    ],
    hdrs = [
        "//core/cluster:mpi_job.h",
        "//ptq/job:inputs.h",
        "//ptq/job:outputs.h",
        "//qat/job:open_model.h",
    ],
    copts = COLD,
    visibility = ["//visibility:private"],
    deps = [
        ":commands_api",
        ":edition",
        "//core/cluster:communicator",
        "//core/io:file",
        "//runtime:model",
        "//runtime/model:model_file",
    ],
)

# The verbs that every edition has.
ingot_library(
    name = "running_verbs",
    srcs = [
        "chat.cc",
        "encode.cc",
        "generate.cc",
        "generating.cc",
        "inputs.cc",
        "serve.cc",
        "tokenize.cc",
    ],
    hdrs = [
        "generating.h",
        "inputs.h",
    ],
    copts = COLD,
    visibility = ["//visibility:private"],
    deps = [
        ":commands_api",
        ":edition",
        ":interrupt",
        ":line_reader",
        ":report_text",
        ":token_ids",
        "//core:util",
        "//core/cluster:communicator",
        "//core/io:file",
        "//core/io:safetensors",
        "//core/io:text_file",
        "//ptq/data:layouts",
        "//runtime:encoder",
        "//runtime:model",
        "//runtime:session",
        "//runtime:split",
        "//runtime/queries",
        "//runtime/text:chat_format",
        "//tools/serve:server",
    ] + by_processor(
        arm = [":lean_edition"],
        x86 = [
            "//ptq/job:inputs",
            "//ptq/job:outputs",
            "//qat/job:open_model",
        ],
    ),
)

ingot_library(
    name = "whole_edition",
    srcs = [
        "answer_text.cc",
        "answer_text.h",
        "bench.cc",
        "bench_linear.cc",
        "convert.cc",
        "eval.cc",
        "eval_encoder.cc",
        "eval_encoder.h",
        "export.cc",
        "inspect.cc",
        "qat.cc",
        "quantize.cc",
        "whole_edition.cc",
    ],
    copts = COLD,
    visibility = ["//visibility:private"],
    deps = [
        ":running_verbs",
        "//ptq:evaluate",
        "//ptq:evaluate_encoder",
        "//ptq:recipe",
        "//ptq:speed",
        "//ptq/data:dataset",
        "//ptq/data:reader",
        "//ptq/job:data_files",
        "//ptq/job:encoder_job",
        "//ptq/job:inputs",
        "//ptq/job:outputs",
        "//ptq/job:run",
        "//ptq/methods",
        "//ptq/report:layer_text",
        "//qat:answers",
        "//qat:checkpoint",
        "//qat:lora",
        "//qat:prepare",
        "//qat:training_report",
        "//qat/job:open_model",
        "//qat/job:run",
        "//qat/job:verdict",
        "//runtime/cuda:training_api",
        "//runtime/interchange/export",
        "//runtime/interchange/import",
        "//runtime/model:health",
        "//runtime/model:identity",
        "//runtime/model:model_file",
        "//runtime/model:origin",
        "//tools/bench:limits",
        "//tools/bench:peer",
        "//tools/bench:profile",
        "//tools/gpu:layer_timing",
    ],
)

ingot_library(
    name = "verbs",
    deps = [":running_verbs"] + by_processor(
        arm = [],
        x86 = [":whole_edition"],
    ),
)

ingot_library(
    name = "command_line",
    srcs = [
        "command_line.cc",
        "verb.h",
    ],
    hdrs = ["command_line.h"],
    copts = COLD,
    deps = [
        ":commands_api",
        ":edition",
        ":launch",
        ":token_ids",
        ":verbs",
        "//core/io:container",
        "//core/quant:scheme",
        "//runtime:logprobs",
        "//runtime/c:headers",
        "//runtime/text:chat_format",
        "@cli11",
    ],
)

ingot_library(
    name = "line_reader",
    srcs = ["line_reader.cc"],
    hdrs = ["line_reader.h"],
    copts = COLD,
    deps = [
        ":interrupt",
        "@libedit",
    ],
)

ingot_library(
    name = "terminal",
    srcs = ["terminal.cc"],
    hdrs = ["terminal.h"],
    copts = COLD,
    deps = [
        ":interrupt",
        ":report_text",
        "//core:error",
        "//core:util",
        "//ptq/job",
        "@indicators",
    ],
)

ingot_library(
    name = "launch",
    srcs = ["launch.cc"],
    hdrs = ["launch.h"],
    copts = COLD,
    deps = [
        ":commands_api",
        ":interrupt",
        ":report_text",
        ":terminal",
        "//core/cluster:communicator",
        "//ptq:memory_room",
        "//runtime/cpu:thread_count",
    ] + by_processor(
        arm = [":lean_edition"],
        x86 = ["//core/cluster:mpi"],
    ),
)

ingot_library(
    name = "main",
    srcs = ["main.cc"],
    hdrs = ["main.h"],
    copts = COLD,
    deps = [
        ":command_line",
        ":interrupt",
        ":launch",
        ":report_text",
        "//core/io:file",
    ],
)
