load("//tools/build:rules.bzl", "COLD", "ingot_library", "ingot_proto_library", "ingot_test")

package(default_visibility = ["//:ptq_and_above"])

exports_files(["recipe.proto"])

filegroup(
    name = "recipes",
    srcs = glob(["recipes/*"]),
)

ingot_proto_library(
    name = "recipe_proto",
    src = "recipe.proto",
)

ingot_proto_library(
    name = "statistics_proto",
    src = "statistics.proto",
)

ingot_library(
    name = "recipe",
    srcs = ["recipe.cc"],
    hdrs = ["recipe.h"],
    copts = COLD,
    deps = [
        ":recipe_proto",
        "//core:error",
        "//core/io:text_file",
        "@protobuf",
    ],
)

ingot_library(
    name = "grid_names",
    srcs = ["grid_names.cc"],
    hdrs = ["grid_names.h"],
    copts = COLD,
    deps = [
        "//core:util",
        "//core/quant:scheme",
    ],
)

ingot_library(
    name = "observer",
    srcs = ["observer.cc"],
    hdrs = ["observer.h"],
    deps = [
        ":statistics_proto",
        "//core:error",
        "//core/autograd:training_backend",
        "//core/quant:quantizer",
        "//core/quant:scheme",
    ],
)

ingot_library(
    name = "statistics",
    srcs = ["statistics.cc"],
    hdrs = ["statistics.h"],
    deps = [
        ":observer",
        ":statistics_proto",
        "//core/cluster:communicator",
        "//core/io:container",
        "//runtime/model:identity",
        "//runtime/model:model_data",
        "//runtime/model:model_file",
    ],
)

ingot_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    copts = COLD,
    deps = [
        ":grid_names",
        ":observer",
        ":recipe_proto",
        "//core:util",
        "//core/quant:scheme",
        "//ptq/methods",
        "//runtime/model:spec",
    ],
)

ingot_library(
    name = "calibration_data",
    srcs = ["calibration_data.cc"],
    hdrs = ["calibration_data.h"],
    deps = [
        "//core:error",
        "//core:util",
    ],
)

ingot_library(
    name = "stream_walker",
    srcs = ["stream_walker.cc"],
    hdrs = ["stream_walker.h"],
    deps = [
        ":calibration_data",
        "//core:error",
        "//core/cluster:communicator",
        "//ptq/methods",
        "//runtime:split",
        "//runtime/model:transformer",
    ],
)

ingot_library(
    name = "memory_estimate",
    srcs = ["memory_estimate.cc"],
    hdrs = ["memory_estimate.h"],
    copts = COLD,
    deps = [
        ":curvature",
        ":plan",
        ":taped_model",
        "//core:error",
        "//core:util",
        "//runtime:split",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "quantize_model",
    srcs = ["quantize_model.cc"],
    hdrs = ["quantize_model.h"],
    copts = COLD,
    deps = [
        ":assembly",
        ":calibration_data",
        ":curvature",
        ":memory_estimate",
        ":memory_room",
        ":outline",
        ":plan",
        ":recipe",
        ":solving",
        ":statistics",
        ":stream_walker",
        "//core:error",
        "//core:util",
        "//core/autograd:training_backend",
        "//core/cluster:communicator",
        "//runtime:split",
        "//runtime/model:health",
        "//runtime/model:identity",
        "//runtime/model:model_data",
        "//runtime/model:origin",
    ],
)

ingot_library(
    name = "watching_backend",
    hdrs = ["watching_backend.h"],
    deps = ["//core:backend"],
)

ingot_library(
    name = "calibration",
    srcs = ["calibration.cc"],
    hdrs = ["calibration.h"],
    deps = [
        ":plan",
        ":quantize_model",
        ":statistics",
        ":watching_backend",
        "//core:error",
        "//core/autograd:training_backend",
        "//runtime:session",
    ],
)

ingot_library(
    name = "sensitivity",
    srcs = ["sensitivity.cc"],
    hdrs = ["sensitivity.h"],
    deps = [
        ":observer",
        ":watching_backend",
        "//runtime:model",
        "//runtime:session",
    ],
)

ingot_library(
    name = "evaluate",
    srcs = ["evaluate.cc"],
    hdrs = ["evaluate.h"],
    deps = [
        "//core:error",
        "//core:util",
        "//core/autograd:training_backend",
        "//core/cluster:communicator",
        "//runtime:session",
        "//runtime/model:health",
    ],
)

ingot_test(
    name = "plan_test",
    data = [
        ":recipes",
        "//testdata:tiny_models",
    ],
    deps = [
        ":grid_names",
        ":plan",
        ":testing",
        "//core:testing",
        "//runtime/model:hugging_face",
    ],
)

ingot_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":calibration_data",
        ":recipe",
        "//core:testing",
        "//core:util",
    ],
)

ingot_test(
    name = "quantize_model_test",
    size = "medium",
    data = [
        "//testdata:tiny_models",
    ],
    deps = [
        ":calibration",
        ":evaluate",
        ":memory_estimate",
        ":quantize_model",
        ":sensitivity",
        ":testing",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:file",
        "//runtime/cpu:training_backend",
    ],
)

ingot_test(
    name = "evaluate_test",
    deps = [
        ":evaluate",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime/cpu:training_backend",
    ],
)

ingot_test(
    name = "observer_test",
    deps = [
        ":calibration_data",
        ":observer",
        ":statistics_proto",
        "//core:reference_backend",
        "//core:tensor_testing",
        "//core:testing",
        "//core/autograd:reference_training_backend",
    ],
)

ingot_test(
    name = "recipe_test",
    deps = [
        ":plan",
        ":recipe",
        "//core:testing",
    ],
)

ingot_library(
    name = "solving",
    srcs = ["solving.cc"],
    hdrs = ["solving.h"],
    deps = [
        "//core/cluster:communicator",
        "//core/quant:rows",
        "//ptq/methods",
        "//runtime:split",
    ],
)

ingot_library(
    name = "assembly",
    srcs = ["assembly.cc"],
    hdrs = ["assembly.h"],
    copts = COLD,
    deps = [
        "//core/cluster:communicator",
        "//core/io:scratch_file",
        "//core/quant:rows",
        "//runtime:split",
    ],
)

ingot_test(
    name = "ranks_test",
    size = "medium",
    data = ["//testdata:tiny_models"],
    tags = ["block-network"],
    deps = [
        ":evaluate",
        ":quantize_model",
        ":recipe",
        "//core:tensor_testing",
        "//core:testing",
        "//core/cluster:ranks_testing",
        "//runtime/cpu:training_backend",
    ],
)

ingot_library(
    name = "memory_room",
    srcs = ["memory_room.cc"],
    hdrs = ["memory_room.h"],
    copts = COLD,
    deps = [
        "//core:error",
        "//core:util",
        "//runtime/cpu:control_groups",
    ],
)

ingot_test(
    name = "memory_room_test",
    deps = [
        ":memory_room",
        "//core:testing",
    ],
)

ingot_library(
    name = "text_sampler",
    srcs = ["text_sampler.cc"],
    hdrs = ["text_sampler.h"],
    deps = [
        "//core:error",
        "//core:util",
        "//core/cluster:communicator",
        "//runtime:model",
        "//runtime/model:health",
    ],
)

ingot_library(
    name = "checkpoint_folder",
    hdrs = ["checkpoint_folder.h"],
    deps = [],
)

ingot_library(
    name = "speed",
    srcs = ["speed.cc"],
    hdrs = ["speed.h"],
    deps = [
        "//core:util",
        "//runtime:session",
    ],
)

ingot_test(
    name = "same_bits_test",
    size = "medium",
    data = ["//testdata:tiny_models"],
    deps = [
        ":quantize_model",
        ":testing",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime:session",
        "//runtime/cpu:training_backend",
    ],
)

ingot_library(
    name = "taped_model",
    srcs = [
        "taped_model.cc",
        "taped_pooling.cc",
        "taped_pooling.h",
    ],
    hdrs = ["taped_model.h"],
    deps = [
        "//core:error",
        "//core/autograd:modules",
        "//core/autograd:ops",
        "//runtime:pooling",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "curvature",
    srcs = [
        "curvature.cc",
        "random_gradient.cc",
        "random_gradient.h",
    ],
    hdrs = ["curvature.h"],
    deps = [
        ":calibration_data",
        ":taped_model",
        "//core:error",
        "//core:util",
        "//core/autograd:ops",
        "//core/autograd:training_backend",
        "//core/cluster:communicator",
        "//core/quant:weight",
        "//ptq/methods",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "outline",
    srcs = ["outline.cc"],
    hdrs = ["outline.h"],
    copts = COLD,
    deps = [
        ":plan",
        ":recipe",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "knapsack",
    srcs = ["knapsack.cc"],
    hdrs = ["knapsack.h"],
    deps = [
        "//core:error",
        "//core:util",
    ],
)

ingot_library(
    name = "mix",
    srcs = ["mix.cc"],
    hdrs = ["mix.h"],
    copts = COLD,
    deps = [
        ":curvature",
        ":grid_names",
        ":knapsack",
        ":outline",
        ":plan",
        "//core:error",
        "//ptq/methods",
        "//runtime/interchange/export",
        "//runtime/interchange/gguf:blocks",
        "//runtime/interchange/gguf:places",
        "//runtime/model:model_data",
        "//runtime/model:model_file",
    ],
)

ingot_test(
    name = "mix_test",
    deps = [
        ":mix",
        ":quantize_model",
        ":testing",
        "//runtime/cpu:training_backend",
        "//runtime/interchange/export:testing",
    ],
)

ingot_test(
    name = "knapsack_test",
    deps = [
        ":knapsack",
        "//core:testing",
        "//core:util",
    ],
)

ingot_test(
    name = "curvature_test",
    data = ["//testdata:tiny_llama"],
    tags = ["block-network"],
    deps = [
        ":curvature",
        ":evaluate",
        ":testing",
        "//core:tensor_testing",
        "//core/cluster:ranks_testing",
        "//runtime/cpu:training_backend",
    ],
)

ingot_library(
    name = "encoder_task",
    srcs = ["encoder_task.cc"],
    hdrs = ["encoder_task.h"],
    copts = COLD,
    deps = [
        "//core:error",
        "//core:util",
        "//core/autograd:training_backend",
        "//ptq/data:reader",
        "//runtime:encoder",
    ],
)

ingot_library(
    name = "made_up_text",
    srcs = ["made_up_text.cc"],
    hdrs = ["made_up_text.h"],
    copts = COLD,
    deps = [
        "//core:error",
        "//core:util",
        "//ptq/data:reader",
        "//runtime:model",
        "//runtime/text:unicode",
    ],
)

ingot_library(
    name = "evaluate_encoder",
    srcs = [
        "evaluate_encoder.cc",
        "measures.cc",
    ],
    hdrs = [
        "evaluate_encoder.h",
        "measures.h",
    ],
    deps = [
        ":encoder_task",
        "//core/autograd:training_backend",
        "//ptq/report:figure",
    ],
)
