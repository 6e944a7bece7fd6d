load("//tools/build:rules.bzl", "COLD", "ingot_library", "ingot_test")

package(default_visibility = ["//:qat_and_above"])

ingot_library(
    name = "request",
    srcs = ["request.cc"],
    hdrs = ["request.h"],
    copts = COLD,
    deps = [
        "//core:tensor",
        "//ptq/job:request",
        "//qat:run_kinds",
    ],
)

ingot_library(
    name = "open_model",
    srcs = ["open_model.cc"],
    hdrs = ["open_model.h"],
    copts = COLD,
    deps = [
        "//ptq/job",
        "//ptq/job:inputs",
        "//qat:checkpoint",
        "//runtime:model",
        "//runtime/cpu:thread_count",
        "//runtime/interchange/import",
    ],
)

ingot_library(
    name = "verdict",
    srcs = ["verdict.cc"],
    hdrs = ["verdict.h"],
    copts = COLD,
    deps = [
        "//core/autograd:training_backend",
        "//ptq:evaluate",
        "//ptq:recipe",
        "//ptq:speed",
        "//ptq/data:dataset",
        "//ptq/job",
        "//qat:answers",
        "//qat:checkpoint",
        "//qat:run_proto",
        "//qat:training_report",
        "//runtime:model",
    ],
)

ingot_library(
    name = "run",
    srcs = [
        "announcements.cc",
        "announcements.h",
        "block_stage.cc",
        "block_stage.h",
        "checkpointer.cc",
        "checkpointer.h",
        "data.cc",
        "data.h",
        "divergence.cc",
        "divergence.h",
        "imported_start.cc",
        "imported_start.h",
        "loop.cc",
        "loop.h",
        "metrics_log.cc",
        "metrics_log.h",
        "room.cc",
        "room.h",
        "run.cc",
        "saved_run.cc",
        "saved_run.h",
        "schedule.cc",
        "schedule.h",
        "settings.cc",
        "settings.h",
        "start.cc",
        "start.h",
    ],
    hdrs = ["run.h"],
    copts = COLD,
    deps = [
        ":request",
        ":verdict",
        "//core:util",
        "//core/cluster:communicator",
        "//core/io:file",
        "//core/io:json",
        "//ptq:grid_names",
        "//ptq:mix",
        "//ptq:plan",
        "//ptq:quantize_model",
        "//ptq:recipe",
        "//ptq:speed",
        "//ptq/data:dataset",
        "//ptq/job",
        "//ptq/job:budget",
        "//ptq/job:data_files",
        "//ptq/job:inputs",
        "//ptq/job:outputs",
        "//ptq/job:recipe_choice",
        "//ptq/methods",
        "//qat:batches",
        "//qat:block_distiller",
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
        "//runtime/interchange/export",
        "//runtime/interchange/import",
        "//runtime/model:health",
        "//runtime/model:identity",
        "//runtime/model:model_file",
        "//runtime/model:origin",
    ],
)

ingot_test(
    name = "run_test",
    size = "medium",
    data = ["//testdata:tiny_models"],
    deps = [
        ":job_testing",
        ":open_model",
        "//core/io:file",
        "//ptq/job:run",
        "//runtime/cuda:training_backend",
    ],
)

ingot_library(
    name = "job_testing",
    testonly = True,
    hdrs = ["job_testing.h"],
    deps = [
        ":run",
        "//core:testing",
    ],
)

ingot_test(
    name = "stages_test",
    size = "medium",
    data = ["//testdata:tiny_llama"],
    deps = [
        ":job_testing",
        ":open_model",
        "//core/io:file",
        "//qat:checkpoint",
        "//runtime/cuda:training_backend",
        "//runtime/model:origin",
    ],
)
