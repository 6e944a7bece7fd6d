load("//tools/build:rules.bzl", "ingot_library", "ingot_proto_library")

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
