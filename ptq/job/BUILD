load("//tools/build:rules.bzl", "COLD", "ingot_library", "ingot_test")

package(default_visibility = ["//:ptq_and_above"])

ingot_library(
    name = "request",
    hdrs = ["request.h"],
    deps = ["//core/io:json"],
)

ingot_library(
    name = "job",
    srcs = ["job.cc"],
    hdrs = ["job.h"],
    copts = COLD,
    deps = [
        "//core:error",
        "//core:util",
        "//core/autograd:training_backend",
        "//core/cluster:communicator",
        "//core/io:file",
        "//runtime/cpu:backend",
        "//runtime/cpu:training_backend",
        "//runtime/cuda:training_api",
    ],
)

ingot_library(
    name = "inputs",
    srcs = ["inputs.cc"],
    hdrs = ["inputs.h"],
    copts = COLD,
    deps = [
        ":job",
        "//core:util",
        "//ptq:checkpoint_folder",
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
    copts = COLD,
    deps = [
        ":job",
        "//core:error",
        "//core:util",
        "//core/io:file",
        "//runtime:model",
        "//runtime/interchange/export",
        "//runtime/interchange/import",
        "//runtime/model:model_file",
    ],
)

ingot_library(
    name = "data_files",
    srcs = ["data_files.cc"],
    hdrs = ["data_files.h"],
    copts = COLD,
    deps = [
        ":job",
        ":request",
        "//ptq/data:dataset",
        "//runtime:model",
    ],
)

ingot_library(
    name = "recipe_choice",
    srcs = ["recipe_choice.cc"],
    hdrs = ["recipe_choice.h"],
    copts = COLD,
    deps = [
        ":request",
        "//core:error",
        "//core/quant:scheme",
        "//ptq:recipe",
        "//ptq:recipe_proto",
    ],
)

ingot_library(
    name = "run",
    srcs = [
        "calibration_text.cc",
        "calibration_text.h",
        "prompts.cc",
        "prompts.h",
        "report_page.cc",
        "report_page.h",
        "room.cc",
        "room.h",
        "run.cc",
    ],
    hdrs = ["run.h"],
    copts = COLD,
    deps = [
        ":budget",
        ":data_files",
        ":encoder_job",
        ":inputs",
        ":job",
        ":outputs",
        ":recipe_choice",
        ":request",
        "//core:util",
        "//core/autograd:training_backend",
        "//core/io:file",
        "//core/io:limits",
        "//ptq:evaluate",
        "//ptq:memory_estimate",
        "//ptq:memory_room",
        "//ptq:mix",
        "//ptq:plan",
        "//ptq:quantize_model",
        "//ptq:recipe",
        "//ptq:sensitivity",
        "//ptq:speed",
        "//ptq:text_sampler",
        "//ptq/data:dataset",
        "//ptq/data:reader",
        "//ptq/report",
        "//ptq/report:layer_text",
        "//runtime:encoder",
        "//runtime:model",
        "//runtime:session",
        "//runtime:split",
        "//runtime/interchange/export",
        "//runtime/model:health",
        "//runtime/model:model_file",
    ],
)

ingot_library(
    name = "budget",
    srcs = ["budget.cc"],
    hdrs = ["budget.h"],
    copts = COLD,
    deps = [
        ":job",
        ":outputs",
        "//core/cluster:communicator",
        "//ptq:mix",
        "//ptq:quantize_model",
        "//ptq:taped_model",
        "//ptq/report:layer_text",
        "//ptq/report:mix_section",
        "//runtime/interchange/export",
    ],
)

ingot_library(
    name = "encoder_job",
    srcs = ["encoder_job.cc"],
    hdrs = ["encoder_job.h"],
    copts = COLD,
    deps = [
        ":data_files",
        ":job",
        ":request",
        "//core:util",
        "//core/io:limits",
        "//ptq:encoder_task",
        "//ptq:made_up_text",
        "//ptq:quantize_model",
    ],
)

ingot_test(
    name = "encoder_job_test",
    data = ["//testdata:encoders"],
    deps = [
        ":encoder_job",
        "//core:testing",
        "//runtime/cpu:backend",
    ],
)
