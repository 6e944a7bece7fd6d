load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools/build:cuda.bzl", "HAS_CUDA")
load("//tools/build:rules.bzl", "SMALL", "by_processor", "ingot_library", "ingot_test")
load(":embedded_library.bzl", "embedded_library")

package(default_visibility = ["//:runtime_and_above"])

ingot_library(
    name = "model",
    srcs = ["model.cc"],
    hdrs = ["model.h"],
    copts = SMALL,
    deps = [
        "//core:error",
        "//core:util",
        "//runtime/model:adapter",
        "//runtime/model:hugging_face",
        "//runtime/model:identity",
        "//runtime/model:model_data",
        "//runtime/model:model_file",
        "//runtime/model:tokenizer_files",
        "//runtime/model:transformer",
        "//runtime/text:tokenizer",
    ],
)

ingot_library(
    name = "network",
    srcs = ["network.cc"],
    hdrs = ["network.h"],
    deps = [
        "//core:backend",
        "//core:error",
        "//core/io:container",
        "//runtime/model:model_data",
        "//runtime/model:model_file",
        "//runtime/model:transformer",
    ],
)

ingot_library(
    name = "draft_policy",
    srcs = [
        "draft_policy.cc",
        "guess_costs.cc",
    ],
    hdrs = [
        "draft_policy.h",
        "guess_costs.h",
    ],
    copts = SMALL,
)

ingot_test(
    name = "draft_policy_test",
    deps = [":draft_policy"],
)

# Leaves the choice of //runtime/cpu:onednn or :onednn_absent to its user.
ingot_library(
    name = "conversations",
    srcs = [
        "chat.cc",
        "decoding.cc",
        "decoding.h",
        "drafter.cc",
        "drafter.h",
        "generation.cc",
        "generator.cc",
        "saved_session.cc",
        "session.cc",
    ],
    hdrs = [
        "chat.h",
        "generation.h",
        "generator.h",
        "session.h",
    ],
    copts = SMALL,
    deps = [
        ":constraint",
        ":draft_policy",
        ":logprobs",
        ":model",
        "//core:backend",
        "//core:error",
        "//core:sampling",
        "//core:util",
        "//core/quant:quantizer",
        "//runtime/cpu:own_kernels",
        "//runtime/model:health",
        "//runtime/model:token_rules",
        "//runtime/model:transformer",
        "//runtime/text:chat_format",
        "//runtime/text:stop_strings",
        "//runtime/text:tokenizer",
        "//runtime/text:unicode",
        "@xxhash",
    ],
)

# It leaves that choice open too.
ingot_library(
    name = "pooling",
    srcs = ["pooling.cc"],
    hdrs = ["pooling.h"],
    deps = [
        "//core:backend",
        "//runtime/model:model_data",
        "//runtime/text:framer",
    ],
)

ingot_library(
    name = "encoder",
    srcs = [
        "encoder.cc",
        "spans.cc",
    ],
    hdrs = [
        "encoder.h",
        "spans.h",
    ],
    deps = [
        ":model",
        ":pooling",
        "//core:backend",
        "//core:error",
        "//core:util",
        "//runtime/cpu:own_kernels",
        "//runtime/model:health",
        "//runtime/text:framer",
        "//runtime/text:subwords",
        "//runtime/text:unicode",
    ],
)

ingot_library(
    name = "session",
    copts = SMALL,
    deps = [
        ":conversations",
        "//runtime/cpu:backend",
    ],
)

embedded_library(
    name = "ingot",
    libraries = by_processor(
        arm = [],
        x86 = ["//runtime/c:onednn_for_hosts"],
    ) + [
        "@pcre2",
        "@utf8proc",
    ],
    deps = [
        "//runtime/c:api",
        "//runtime/c:gpu_absent",
        "//runtime/constraints",
        "//runtime/cpu:backend",
    ],
)

embedded_library(
    name = "ingot_lean",
    libraries = [
        "@pcre2",
        "@utf8proc",
    ],
    overrides = ["//runtime/c:encoders_absent"],
    deps = [
        "//runtime/c:api",
        "//runtime/c:gpu_absent",
        "//runtime/constraints:absent",
        "//runtime/cpu:onednn_absent",
    ],
)

embedded_library(
    name = "ingot_cuda",
    libraries = [
        "@pcre2",
        "@utf8proc",
    ] + (["@cuda"] if HAS_CUDA else []),
    deps = [
        "//runtime/c:api",
        "//runtime/c:gpu",
        "//runtime/constraints",
        "//runtime/cpu:onednn_absent",
        "//runtime/cuda:backend",
    ],
)

ingot_test(
    name = "session_test",
    data = [
        "//testdata:tiny_models",
    ],
    deps = [
        ":session",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:safetensors",
        "//runtime/cpu:backend",
    ],
)

ingot_test(
    name = "generation_test",
    data = ["//testdata:tiny_models"],
    deps = [
        ":session",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime/cpu:backend",
    ],
)

ingot_test(
    name = "generation_config_test",
    data = ["//testdata:tiny_models"],
    deps = [
        ":session",
        "//core:testing",
        "//core/io:container",
        "//runtime/cpu:backend",
        "//runtime/model:hugging_face",
        "//runtime/model:tokenizer_files",
    ],
)

sh_test(
    name = "libraries_test",
    size = "small",
    srcs = ["libraries_test.sh"],
    args = ["$(CC)"],
    data = [
        "check_cxx_runtime.sh",
        ":libingot.a",
        ":libingot.so",
        ":libingot_cuda.so",
        ":libingot_lean.a",
        ":libingot_lean.so",
        "//runtime/c:ingot.h",
    ],
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
)

ingot_library(
    name = "split",
    srcs = ["split.cc"],
    hdrs = ["split.h"],
    deps = [
        "//core:error",
        "//core/autograd:buffer_pool",
        "//core/cluster:communicator",
        "//core/quant:rows",
        "//runtime/model:transformer",
    ],
)

ingot_test(
    name = "conversation_test",
    data = ["//testdata:embedding"],
    deps = [
        ":session",
        "//core:testing",
        "//runtime/cpu:backend",
    ],
)

ingot_test(
    name = "state_test",
    data = ["//testdata:tiny_models"],
    deps = [
        ":session",
        "//core:reference_backend",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime/cpu:backend",
        "@xxhash",
    ],
)

ingot_test(
    name = "encoder_test",
    data = [
        "//testdata:encoders",
        "//testdata:tiny_llama",
    ],
    deps = [
        ":encoder",
        ":session",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:file",
        "//core/io:json",
        "//runtime/cpu:backend",
    ],
)

ingot_library(
    name = "constraint",
    hdrs = ["constraint.h"],
)

ingot_library(
    name = "logprobs",
    srcs = ["logprobs.cc"],
    hdrs = ["logprobs.h"],
    deps = ["//core:sampling"],
)

ingot_library(
    name = "metadata",
    srcs = ["metadata.cc"],
    hdrs = ["metadata.h"],
    copts = SMALL,
    deps = [
        ":model",
        "//core/io:json",
        "//runtime/model:origin",
    ],
)
