load("//tools/build:rules.bzl", "ingot_library", "ingot_test")

package(default_visibility = ["//:ptq_and_above"])

ingot_library(
    name = "methods",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = [
        "eigen_views.h",
        "grid_search.h",
        "input_factor.h",
        "kept_codes.h",
        "method.h",
        "sweep.h",
    ],
    deps = [
        "//core:error",
        "//core:tensor",
        "//core:util",
        "//core/autograd:training_backend",
        "//core/quant:rows",
        "//core/quant:weight",
        "//ptq:observer",
        "//runtime/cpu:onednn",
        "//runtime/cpu:onednn_api",
        "@eigen",
    ],
)

ingot_test(
    name = "method_test",
    deps = [
        ":methods",
        "//core:tensor_testing",
        "//core:testing",
        "//core/quant:scheme",
        "//runtime/cpu:training_backend",
    ],
)
