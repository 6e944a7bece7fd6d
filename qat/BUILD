load("//tools/build:rules.bzl", "COLD", "ingot_library", "ingot_proto_library", "ingot_test", "ingot_test_cases")

package(default_visibility = ["//:qat_and_above"])

ingot_library(
    name = "fake_quant",
    srcs = ["fake_quant.cc"],
    hdrs = ["fake_quant.h"],
    deps = [
        "//core:error",
        "//core/autograd:modules",
        "//core/autograd:ops",
        "//runtime/model:health",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "language_model",
    srcs = ["language_model.cc"],
    hdrs = ["language_model.h"],
    copts = COLD,
    deps = [
        ":batch",
        "//core:error",
        "//core/autograd:modules",
        "//core/io:json",
        "//ptq:taped_model",
        "//runtime/model:hugging_face",
        "//runtime/model:model_data",
        "//runtime/text:tokenizer",
    ],
)

ingot_library(
    name = "prepare",
    srcs = ["prepare.cc"],
    hdrs = ["prepare.h"],
    copts = COLD,
    deps = [
        ":fake_quant",
        ":language_model",
        "//core:error",
        "//core:thread_pool",
        "//core/quant:scheme",
        "//runtime:model",
        "//runtime:network",
    ],
)

ingot_library(
    name = "lora",
    srcs = ["lora.cc"],
    hdrs = ["lora.h"],
    deps = [
        ":encoder_head",
        ":fake_quant",
        ":language_model",
        "//core:error",
        "//core:util",
        "//core/autograd:modules",
    ],
)

ingot_library(
    name = "batch",
    srcs = ["batch.cc"],
    hdrs = ["batch.h"],
    deps = [
        "//core:error",
        "//core:tensor",
        "//core/autograd:training_backend",
    ],
)

ingot_library(
    name = "teacher",
    srcs = ["teacher.cc"],
    hdrs = ["teacher.h"],
    deps = [
        ":batch",
        "//core/quant:scheme",
        "//ptq:text_sampler",
    ],
)

ingot_library(
    name = "batches",
    srcs = ["batches.cc"],
    hdrs = ["batches.h"],
    deps = [
        ":teacher",
        "//core:error",
        "//core:util",
        "//core/cluster:communicator",
    ],
)

ingot_library(
    name = "rates",
    srcs = ["rates.cc"],
    hdrs = ["rates.h"],
    copts = COLD,
    deps = [
        ":fake_quant",
        ":language_model",
        "//core:error",
        "//core/autograd:adamw",
    ],
)

ingot_library(
    name = "trainer",
    srcs = ["trainer.cc"],
    hdrs = ["trainer.h"],
    deps = [
        ":batches",
        ":language_model",
        ":parameter_owners",
        ":rates",
        ":teacher",
        ":token_loss",
        "//core:error",
        "//core:util",
        "//core/autograd:adamw",
        "//core/autograd:ops",
        "//core/autograd:tape",
        "//core/cluster:communicator",
    ],
)

ingot_proto_library(
    name = "run_proto",
    src = "run.proto",
    imports = ["//ptq:recipe.proto"],
    deps = ["//ptq:recipe_proto"],
)

ingot_library(
    name = "checkpoint",
    srcs = ["checkpoint.cc"],
    hdrs = ["checkpoint.h"],
    copts = COLD,
    deps = [
        ":fake_quant",
        ":language_model",
        ":lora",
        ":new_tokens",
        ":prepare",
        ":run_kinds",
        ":run_proto",
        "//core:util",
        "//core/autograd:adamw",
        "//core/io:container",
        "//core/io:file",
        "//ptq:calibration_data",
        "//ptq:checkpoint_folder",
        "//ptq:plan",
        "//ptq:recipe",
        "//ptq/job:request",
        "//runtime:model",
        "//runtime/model:identity",
        "//runtime/model:model_file",
        "//runtime/model:origin",
    ],
)

ingot_test(
    name = "language_model_test",
    size = "medium",
    data = [
        "//testdata:tiny_models",
    ],
    deps = [
        ":fake_quant",
        ":language_model",
        ":prepare",
        "//core:tensor_testing",
        "//core:testing",
        "//core/autograd:adamw",
        "//core/autograd:ops",
        "//core/io:safetensors",
        "//ptq:quantize_model",
        "//runtime:session",
        "//runtime/cpu:training_backend",
    ],
)

ingot_test(
    name = "trainer_test",
    data = ["//testdata:tiny_llama"],
    deps = [
        ":checkpoint",
        ":prepare",
        ":trainer",
        "//core:tensor_testing",
        "//core:testing",
        "//core/autograd:reference_training_backend",
        "//core/io:container",
        "//ptq:evaluate",
        "//runtime/cpu:training_backend",
    ],
)

ingot_test_cases(
    name = "cuda_cases",
    srcs = [
        "cuda_loss_test.cc",
        "cuda_test.cc",
    ],
    data = ["//testdata:tiny_models"],
    deps = [
        ":block_testing",
        ":checkpoint",
        ":lora",
        ":new_tokens",
        ":prepare",
        ":records_testing",
        ":trainer",
        "//core/autograd:ops",
        "//core/io:safetensors",
        "//ptq:evaluate",
        "//ptq:quantize_model",
        "//ptq:testing",
        "//runtime/cuda:testing",
    ],
)

ingot_test(
    name = "cuda_test",
    size = "medium",
    srcs = [],
    deps = [
        ":cuda_cases",
        "//runtime/cuda:on_shim",
    ],
)

ingot_test(
    name = "prepare_test",
    size = "medium",
    data = ["//testdata:tiny_llama"],
    deps = [
        ":checkpoint",
        ":prepare",
        ":trainer",
        "//core:tensor_testing",
        "//core/autograd:ops",
        "//ptq:quantize_model",
        "//ptq:testing",
        "//runtime:session",
        "//runtime/cpu:training_backend",
        "//runtime/model:identity",
        "//runtime/model:model_file",
    ],
)

ingot_test(
    name = "network_test",
    deps = [
        ":lora",
        ":prepare",
        "//core:tensor_testing",
        "//core:testing",
        "//core/autograd:adamw",
        "//core/autograd:ops",
        "//runtime:network",
        "//runtime/cpu:training_backend",
    ],
)

ingot_test(
    name = "lora_test",
    data = [
        "//testdata:tiny_gpt2",
        "//testdata:tiny_llama",
    ],
    deps = [
        ":checkpoint",
        ":fake_quant",
        ":lora",
        ":prepare",
        ":trainer",
        "//core:tensor_testing",
        "//core/autograd:ops",
        "//ptq:testing",
        "//runtime:session",
        "//runtime/cpu:training_backend",
        "//runtime/model:identity",
        "//runtime/model:model_file",
    ],
)

ingot_library(
    name = "parameter_owners",
    srcs = ["parameter_owners.cc"],
    hdrs = ["parameter_owners.h"],
    copts = COLD,
    deps = [
        ":fake_quant",
        "//core/autograd:adamw",
        "//core/autograd:gradient_buckets",
        "//core/cluster:communicator",
        "//core/io:scratch_file",
    ],
)

ingot_test(
    name = "ranks_test",
    size = "medium",
    data = [
        "//testdata:tiny_gpt2",
        "//testdata:tiny_llama",
    ],
    tags = ["block-network"],
    deps = [
        ":lora",
        ":new_tokens",
        ":prepare",
        ":record_batches",
        ":trainer",
        "//core:tensor_testing",
        "//core:testing",
        "//core/cluster:ranks_testing",
        "//ptq:quantize_model",
        "//ptq:recipe",
        "//ptq/data:dataset",
        "//runtime:session",
        "//runtime/cpu:training_backend",
    ],
)

ingot_library(
    name = "new_tokens",
    srcs = ["new_tokens.cc"],
    hdrs = ["new_tokens.h"],
    deps = [
        ":fake_quant",
        ":language_model",
        ":rates",
        "//core/autograd:training_backend",
        "//ptq/data:dataset",
        "//runtime:model",
    ],
)

ingot_library(
    name = "answers",
    srcs = ["answers.cc"],
    hdrs = ["answers.h"],
    copts = COLD,
    deps = [
        "//core/cluster:communicator",
        "//ptq:evaluate",
        "//runtime:session",
        "//runtime/text:chat_format",
    ],
)

ingot_library(
    name = "records_testing",
    testonly = True,
    hdrs = ["records_testing.h"],
    deps = [
        ":prepare",
        ":record_batches",
        ":trainer",
        "//core:tensor_testing",
        "//core:testing",
        "//ptq/data:dataset",
    ],
)

ingot_test(
    name = "records_test",
    data = ["//testdata:tiny_models"],
    deps = [
        ":answers",
        ":lora",
        ":new_tokens",
        ":records_testing",
        "//ptq:quantize_model",
        "//ptq:recipe",
        "//runtime/cpu:training_backend",
    ],
)

ingot_library(
    name = "memory_estimate",
    srcs = ["memory_estimate.cc"],
    hdrs = ["memory_estimate.h"],
    copts = COLD,
    deps = [
        ":block_distiller",
        ":checkpoint",
        ":run_proto",
        ":token_loss",
        ":trainer",
        "//core/autograd:delta_gradient",
        "//ptq:memory_estimate",
        "//ptq:memory_room",
        "//ptq:plan",
        "//ptq/job:request",
        "//runtime/model:model_data",
    ],
)

ingot_library(
    name = "training_report",
    srcs = ["training_report.cc"],
    hdrs = ["training_report.h"],
    copts = COLD,
    deps = [
        "//core:error",
        "//ptq/report:figure",
        "//ptq/report:html",
        "//ptq/report:mix_section",
        "//ptq/report:plot",
    ],
)

ingot_library(
    name = "record_batches",
    srcs = ["record_batches.cc"],
    hdrs = ["record_batches.h"],
    deps = [
        ":batches",
        "//core:error",
        "//core/autograd:training_backend",
        "//ptq/data:dataset",
    ],
)

ingot_test(
    name = "record_batches_test",
    data = ["//testdata/tokenizers"],
    deps = [
        ":record_batches",
        "//core:testing",
        "//core/autograd:training_backend",
        "//core/io:file",
        "//core/io:json",
        "//ptq/data:dataset",
    ],
)

ingot_library(
    name = "run_kinds",
    hdrs = ["run_kinds.h"],
    deps = ["//core:util"],
)

ingot_library(
    name = "error_moments",
    srcs = ["error_moments.cc"],
    hdrs = ["error_moments.h"],
    deps = [
        "//core:error",
        "//core/autograd:training_backend",
        "//core/cluster:communicator",
        "//ptq/methods",
    ],
)

ingot_library(
    name = "stream_weights",
    srcs = ["stream_weights.cc"],
    hdrs = ["stream_weights.h"],
    deps = [
        "//core:error",
        "//core:tensor",
        "//core/autograd:training_backend",
        "//ptq/methods",
    ],
)

ingot_library(
    name = "branch_tuner",
    srcs = ["branch_tuner.cc"],
    hdrs = ["branch_tuner.h"],
    copts = COLD,
    deps = [
        ":error_moments",
        ":stream_weights",
        "//core:util",
        "//core/autograd:modules",
        "//core/autograd:ops",
        "//core/cluster:communicator",
        "//ptq:taped_model",
        "//ptq/methods",
        "//runtime/model:transformer",
    ],
)

ingot_library(
    name = "block_distiller",
    srcs = ["block_distiller.cc"],
    hdrs = ["block_distiller.h"],
    copts = COLD,
    deps = [
        ":branch_tuner",
        ":error_moments",
        ":stream_weights",
        ":teacher",
        "//core:error",
        "//core:util",
        "//core/autograd:training_backend",
        "//ptq:calibration_data",
        "//ptq:solving",
        "//ptq/methods",
        "//runtime:split",
    ],
)

ingot_test(
    name = "error_moments_test",
    deps = [
        ":error_moments",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime/cpu:training_backend",
    ],
)

ingot_test(
    name = "stream_weights_test",
    deps = [
        ":stream_weights",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime/cpu:training_backend",
    ],
)

ingot_test(
    name = "branch_tuner_test",
    data = ["//testdata:tiny_models"],
    deps = [
        ":branch_tuner",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime:model",
        "//runtime/cpu:training_backend",
    ],
)

ingot_library(
    name = "block_testing",
    testonly = True,
    hdrs = ["block_testing.h"],
    deps = [
        ":block_distiller",
        "//ptq:evaluate",
        "//ptq:quantize_model",
        "//ptq:testing",
        "//runtime/cpu:training_backend",
    ],
)

ingot_test(
    name = "block_distiller_test",
    size = "medium",
    data = ["//testdata:tiny_models"],
    tags = ["block-network"],
    deps = [
        ":block_testing",
        "//core/cluster:ranks_testing",
        "//runtime/model:identity",
    ],
)

ingot_library(
    name = "micro_batch",
    hdrs = ["micro_batch.h"],
    deps = [":language_model"],
)

ingot_library(
    name = "token_loss",
    srcs = ["token_loss.cc"],
    hdrs = ["token_loss.h"],
    deps = [
        ":micro_batch",
        ":teacher",
        "//core/autograd:ops",
    ],
)

ingot_library(
    name = "encoder_loss",
    srcs = ["encoder_loss.cc"],
    hdrs = ["encoder_loss.h"],
    copts = COLD,
    deps = [
        ":micro_batch",
        "//core:error",
        "//core/autograd:ops",
        "//ptq:encoder_task",
    ],
)

ingot_library(
    name = "encoder_head",
    srcs = ["encoder_head.cc"],
    hdrs = ["encoder_head.h"],
    copts = COLD,
    deps = [
        "//core:error",
        "//core:util",
        "//core/io:limits",
        "//ptq:encoder_task",
        "//runtime/model:model_data",
    ],
)

ingot_test(
    name = "encoder_loss_test",
    size = "medium",
    data = ["//testdata:encoders"],
    deps = [
        ":encoder_loss",
        ":prepare",
        ":trainer",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:file",
        "//core/io:json",
        "//runtime/cpu:training_backend",
        "//runtime/model:hugging_face",
    ],
)
