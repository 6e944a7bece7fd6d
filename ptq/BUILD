load("//tools/build:rules.bzl", "ingot_library", "ingot_proto_library", "ingot_test")

package(default_visibility = ["//:ptq_and_above"])

exports_files(["recipe.proto"])

ingot_proto_library(
    name = "recipe_proto",
    src = "recipe.proto",
)

ingot_library(
    name = "recipe",
    srcs = ["recipe.cc"],
    hdrs = ["recipe.h"],
    deps = [
        ":recipe_proto",
        "//core:error",
        "//core/io:text_file",
        "//core/quant:scheme",
        "@protobuf",
    ],
)

ingot_library(
    name = "rtn",
    srcs = ["rtn.cc"],
    hdrs = ["rtn.h"],
    deps = [
        "//core:error",
        "//core:thread_pool",
        "//core:util",
        "//core/quant:scheme",
        "//runtime/model:model_data",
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
        "//runtime:session",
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
    name = "recipe_test",
    deps = [
        ":recipe",
        "//core:testing",
    ],
)

ingot_test(
    name = "rtn_test",
    data = ["//testdata:tiny_llama"],
    deps = [
        ":rtn",
        "//core:tensor_testing",
        "//core:testing",
        "//runtime:session",
        "//runtime/cpu:backend",
    ],
)
