load("//tools/build:rules.bzl", "ingot_library")

package(default_visibility = ["//:tools_layer"])

ingot_library(
    name = "commands_api",
    hdrs = ["commands.h"],
    deps = [
        "//core:sampling",
        "//core/io:json",
        "//runtime/cpu:backend",
    ],
)

ingot_library(
    name = "interrupt",
    srcs = ["interrupt.cc"],
    hdrs = ["interrupt.h"],
    deps = [
        "//core:error",
        "//core/cluster:communicator",
        "//core/io:file",
    ],
)

ingot_library(
    name = "progress_bar",
    srcs = ["progress_bar.cc"],
    hdrs = [
        "progress_bar.h",
        "stopwatch.h",
    ],
    deps = [
        ":interrupt",
        "//core:error",
        "//core:util",
        "@indicators",
    ],
)

ingot_library(
    name = "token_ids",
    srcs = ["token_ids.cc"],
    hdrs = ["token_ids.h"],
    deps = ["//core:error"],
)

ingot_library(
    name = "inputs",
    srcs = ["inputs.cc"],
    hdrs = ["inputs.h"],
    deps = [
        ":commands_api",
        ":job",
        ":progress_bar",
        ":token_ids",
        "//core/io:text_file",
        "//qat:checkpoint",
        "//qat:prepare",
        "//runtime:model",
        "//runtime/hub",
        "//runtime/interchange/import",
        "//runtime/model:origin",
    ],
)

ingot_library(
    name = "outputs",
    srcs = ["outputs.cc"],
    hdrs = ["outputs.h"],
    deps = [
        ":commands_api",
        ":interrupt",
        ":progress_bar",
        "//core:error",
        "//core:util",
        "//core/io:file",
        "//runtime/interchange/export",
        "//runtime/interchange/import",
        "//runtime/model:model_data",
        "//runtime/model:model_file",
    ],
)

ingot_library(
    name = "report_text",
    srcs = ["report_text.cc"],
    hdrs = ["report_text.h"],
    deps = [
        ":commands_api",
        ":progress_bar",
        "//core:error",
    ],
)

ingot_library(
    name = "speed",
    srcs = ["speed.cc"],
    hdrs = ["speed.h"],
    deps = [
        ":progress_bar",
        "//core:util",
        "//runtime:model",
        "//runtime:session",
    ],
)

ingot_library(
    name = "verbs",
    srcs = [
        "answer_text.cc",
        "bench.cc",
        "bench_linear.cc",
        "chat.cc",
        "convert.cc",
        "data_files.cc",
        "eval.cc",
        "export.cc",
        "generate.cc",
        "inspect.cc",
        "machine.cc",
        "qat.cc",
        "qat_checkpoints.cc",
        "qat_data.cc",
        "qat_divergence.cc",
        "qat_log.cc",
        "qat_loop.cc",
        "qat_room.cc",
        "qat_settings.cc",
        "qat_start.cc",
        "qat_summary.cc",
        "quantize.cc",
        "quantize_prompts.cc",
        "quantize_report.cc",
        "quantize_room.cc",
        "recipe_flags.cc",
        "tokenize.cc",
        "writer.cc",
    ],
    hdrs = [
        "answer_text.h",
        "data_files.h",
        "layer_text.h",
        "machine.h",
        "qat_checkpoints.h",
        "qat_data.h",
        "qat_divergence.h",
        "qat_log.h",
        "qat_loop.h",
        "qat_room.h",
        "qat_settings.h",
        "qat_start.h",
        "qat_summary.h",
        "quantize_prompts.h",
        "quantize_report.h",
        "quantize_room.h",
        "recipe_flags.h",
        "writer.h",
    ],
    deps = [
        ":commands_api",
        ":inputs",
        ":interrupt",
        ":job",
        ":line_reader",
        ":outputs",
        ":progress_bar",
        ":report_text",
        ":speed",
        ":token_ids",
        "//core:backend",
        "//core:error",
        "//core:util",
        "//core/autograd:training_backend",
        "//core/cluster:communicator",
        "//core/io:file",
        "//core/io:json",
        "//core/io:safetensors",
        "//core/io:text_file",
        "//core/quant:scheme",
        "//ptq:evaluate",
        "//ptq:memory_estimate",
        "//ptq:memory_room",
        "//ptq:plan",
        "//ptq:quantize_model",
        "//ptq:recipe",
        "//ptq:recipe_proto",
        "//ptq:sensitivity",
        "//ptq/data:dataset",
        "//ptq/methods",
        "//ptq/report",
        "//qat:answers",
        "//qat:batches",
        "//qat:checkpoint",
        "//qat:lora",
        "//qat:memory_estimate",
        "//qat:new_tokens",
        "//qat:prepare",
        "//qat:record_batches",
        "//qat:run_proto",
        "//qat:teacher",
        "//qat:trainer",
        "//qat:training_report",
        "//runtime:model",
        "//runtime:session",
        "//runtime:split",
        "//runtime/cpu:training_backend",
        "//runtime/cuda:training_api",
        "//runtime/interchange/export",
        "//runtime/interchange/import",
        "//runtime/model:health",
        "//runtime/model:identity",
        "//runtime/model:model_file",
        "//runtime/model:origin",
        "//runtime/text:chat_format",
        "//tools/bench:limits",
        "//tools/bench:peer",
        "//tools/bench:profile",
        "//tools/gpu:layer_timing",
    ],
)

ingot_library(
    name = "command_line",
    srcs = [
        "command_line.cc",
        "verb.h",
    ],
    hdrs = ["command_line.h"],
    copts = ["-O1"],
    deps = [
        ":commands_api",
        ":job",
        ":token_ids",
        ":verbs",
        "//core/io:container",
        "//core/quant:scheme",
        "//ptq/methods",
        "//qat:lora",
        "//runtime/c:version",
        "//runtime/text:chat_format",
        "@cli11",
    ],
)

ingot_library(
    name = "job",
    srcs = ["job.cc"],
    hdrs = ["job.h"],
    deps = [
        ":commands_api",
        ":interrupt",
        ":report_text",
        "//core/cluster:communicator",
        "//core/cluster:mpi",
        "//runtime/cpu:thread_count",
        "//runtime/cuda:training_api",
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
