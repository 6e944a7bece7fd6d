load("//tools/build:rules.bzl", "COLD", "ingot_library")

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
    deps = ["//core/io:file"],
)

ingot_library(
    name = "token_ids",
    srcs = ["token_ids.cc"],
    hdrs = ["token_ids.h"],
    deps = ["//core:error"],
)

ingot_library(
    name = "report_text",
    srcs = ["report_text.cc"],
    hdrs = ["report_text.h"],
    deps = [
        ":commands_api",
        "//core:error",
        "//ptq:memory_room",
    ],
)

ingot_library(
    name = "verbs",
    srcs = [
        "answer_text.cc",
        "answer_text.h",
        "bench.cc",
        "bench_linear.cc",
        "chat.cc",
        "convert.cc",
        "encode.cc",
        "eval.cc",
        "eval_encoder.cc",
        "eval_encoder.h",
        "export.cc",
        "generate.cc",
        "generating.cc",
        "generating.h",
        "inputs.cc",
        "inputs.h",
        "inspect.cc",
        "qat.cc",
        "quantize.cc",
        "serve.cc",
        "tokenize.cc",
    ],
    copts = COLD,
    deps = [
        ":commands_api",
        ":interrupt",
        ":line_reader",
        ":report_text",
        ":token_ids",
        "//core:util",
        "//core/cluster:communicator",
        "//core/io:file",
        "//core/io:safetensors",
        "//core/io:text_file",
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
        "//ptq/report:layer_text",
        "//qat:answers",
        "//qat:checkpoint",
        "//qat:prepare",
        "//qat:training_report",
        "//qat/job:open_model",
        "//qat/job:run",
        "//qat/job:verdict",
        "//runtime:encoder",
        "//runtime:model",
        "//runtime:session",
        "//runtime:split",
        "//runtime/cuda:training_api",
        "//runtime/interchange/export",
        "//runtime/interchange/import",
        "//runtime/model:health",
        "//runtime/model:identity",
        "//runtime/model:model_file",
        "//runtime/model:origin",
        "//runtime/queries",
        "//runtime/text:chat_format",
        "//tools/bench:limits",
        "//tools/bench:peer",
        "//tools/bench:profile",
        "//tools/gpu:layer_timing",
        "//tools/serve:server",
    ],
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
        ":launch",
        ":token_ids",
        ":verbs",
        "//core/io:container",
        "//core/quant:scheme",
        "//ptq/methods",
        "//qat:lora",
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
        "//core/cluster:mpi",
        "//ptq:memory_room",
        "//runtime/cpu:thread_count",
    ],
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
