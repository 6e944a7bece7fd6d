load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools/build:rules.bzl", "SMALL", "ingot_binary", "ingot_library", "ingot_test", "ingot_test_cases")

package(default_visibility = ["//:runtime_and_above"])

exports_files([
    "exports.map",
    "ingot.h",
])

# As products include them: <ingot.h> and <ingot.hpp>.
ingot_library(
    name = "headers",
    hdrs = [
        "ingot.h",
        "ingot.hpp",
    ],
    strip_include_prefix = ".",
)

ingot_library(
    name = "api",
    srcs = [
        "batch.cc",
        "boundary.cc",
        "encode.cc",
        "generate.cc",
        "generate_options.cc",
        "generate_options.h",
        "model.cc",
        "requests.cc",
        "requests.h",
        "session.cc",
    ],
    hdrs = [
        "boundary.h",
        "handles.h",
        "ingot.h",
    ],
    copts = SMALL,
    deps = [
        ":gpu_api",
        "//core:error",
        "//core:util",
        "//core/io:json",
        "//runtime:conversations",
        "//runtime:encoder",
        "//runtime:metadata",
        "//runtime/constraints:guide",
        "//runtime/cpu:own_kernels",
        "//runtime/model:model_file",
        "//runtime/queries",
        "//runtime/text:unicode",
    ],
)

ingot_library(
    name = "gpu_api",
    hdrs = [
        "gpu.h",
        "ingot.h",
    ],
    visibility = ["//visibility:private"],
    deps = ["//runtime:model"],
)

# What links the API takes one of these two. The first also needs a back end of //runtime/cuda.
ingot_library(
    name = "gpu",
    srcs = ["gpu.cc"],
    deps = [
        ":gpu_api",
        "//core:error",
        "//runtime/cuda:api",
    ],
    alwayslink = True,
)

ingot_library(
    name = "gpu_absent",
    srcs = ["gpu_absent.cc"],
    copts = SMALL,
    deps = [
        ":gpu_api",
        "//core:error",
    ],
    alwayslink = True,
)

ingot_library(
    name = "encoders_absent",
    srcs = ["encoders_absent.cc"],
    copts = SMALL,
    deps = [
        ":api",
        "//runtime/model:family",
        "//runtime/model:hugging_face",
        "//runtime/model:model_file",
        "//runtime/model:tokenizer_files",
        "//runtime/text:subwords",
    ],
)

# What the libstdc++ of a host with GCC 12 lacks.
ingot_library(
    name = "older_hosts",
    srcs = [
        "call_terminate.cc",
        "quad_to_chars.cc",
    ],
)

genrule(
    name = "bridged_onednn",
    srcs = [
        "call_terminate.cc",
        "@onednn//:lib/libdnnl.so.3",
    ],
    outs = [
        "libdnnl.so.3",
        "libingot-cxx.so",
    ],
    cmd = "$(location bridge_onednn.sh) $(CC) $(location @patchelf//:bin/patchelf) " +
          "$(location @onednn//:lib/libdnnl.so.3) $(location call_terminate.cc) $(RULEDIR)",
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
    tools = [
        "bridge_onednn.sh",
        "@patchelf//:bin/patchelf",
    ],
)

# oneDNN, as a host with GCC 12's libstdc++ can link and load it.
ingot_library(
    name = "onednn_for_hosts",
    srcs = [":bridged_onednn"],
    tags = ["generated"],
)

ingot_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    data = ["//testdata:embedding"],
    deps = [
        ":headers",
        "//core:testing",
    ],
)

ingot_test(
    name = "api_test",
    deps = [
        ":testing",
        "//runtime:ingot",
    ],
)

ingot_test(
    name = "encode_test",
    data = ["//testdata:encoders"],
    deps = [
        ":testing",
        "//core/io:file",
        "//core/io:json",
        "//runtime:ingot",
    ],
)

# They also run in //tools/gpu:device_test.
ingot_test_cases(
    name = "gpu_cases",
    srcs = ["gpu_test.cc"],
    deps = [
        ":api",
        ":gpu",
        ":testing",
        "//runtime/constraints:absent",
        "//runtime/cuda:testing",
    ],
)

ingot_test(
    name = "gpu_test",
    srcs = [],
    deps = [
        ":gpu_cases",
        "//runtime/cuda:on_shim",
    ],
)

ingot_test(
    name = "abi_test",
    data = ["ingot.h"],
    deps = [
        ":headers",
        "//core/io:file",
    ],
)

# These two link the library unsealed, so that sanitizers and a replaced allocator reach into it.
ingot_test(
    name = "guest_test",
    size = "medium",
    deps = [
        ":api",
        ":gpu_absent",
        ":testing",
        "//runtime/constraints:absent",
        "//runtime/cpu:onednn_absent",
    ],
)

ingot_test(
    name = "failing_allocation_test",
    deps = [
        ":api",
        ":gpu_absent",
        ":testing",
        "//runtime/constraints:absent",
        "//runtime/cpu:onednn_absent",
    ],
)

ingot_test(
    name = "openmp_host_test",
    copts = ["-fopenmp"],
    linkopts = ["-fopenmp"],
    deps = [
        ":testing",
        "//runtime:ingot",
    ],
)

ingot_test(
    name = "process_test",
    deps = [
        ":testing",
        "//runtime:ingot",
        "//runtime:model",
    ],
)

# It does not link libstdc++, so that dlopen brings that in too.
cc_binary(
    name = "capped_host",
    testonly = True,
    srcs = ["capped_host.c"],
    copts = ["-D_GNU_SOURCE"],
    linkopts = [
        "-Wl,--as-needed",
        "-ldl",
        "-pthread",
    ],
    deps = [":headers"],
)

cc_binary(
    name = "linked_capped_host",
    testonly = True,
    srcs = ["capped_host.c"],
    copts = ["-D_GNU_SOURCE"],
    linkopts = [
        "-Wl,-u,ingot_last_error",
        "-rdynamic",
        "-ldl",
    ],
    deps = ["//runtime:ingot"],
)

sh_test(
    name = "memory_caps_test",
    size = "medium",
    srcs = ["memory_caps_test.sh"],
    data = [
        ":capped_host",
        ":linked_capped_host",
        ":write_f32_model",
        "//runtime:libingot.so",
        "//runtime:libingot_lean.so",
        "//testdata:embedding",
    ],
    # The sanitizers reserve terabytes of address space.
    target_compatible_with = select({
        "//tools/build:sanitized": ["@platforms//:incompatible"],
        "//conditions:default": [],
    }),
)

ingot_binary(
    name = "write_f32_model",
    testonly = True,
    srcs = ["write_f32_model.cc"],
    deps = ["//runtime:model"],
)

ingot_test(
    name = "batch_test",
    deps = [
        ":testing",
        "//runtime:ingot",
    ],
)
