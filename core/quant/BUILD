load("//tools/build:rules.bzl", "SMALL", "ingot_library", "ingot_test")

package(default_visibility = ["//:core_and_above"])

ingot_library(
    name = "scheme",
    srcs = [
        "presets.cc",
        "scheme.cc",
    ],
    hdrs = [
        "grids.h",
        "number_format.h",
        "scheme.h",
    ] + glob(
        ["formats/*.h"],
        exclude = ["formats/pieces.h"],
    ),
    copts = SMALL,
    deps = [
        "//core:error",
        "//core:tensor",
        "//core:util",
    ],
)

ingot_library(
    name = "pieces",
    hdrs = ["formats/pieces.h"],
)

ingot_library(
    name = "scheme_json",
    srcs = ["scheme_json.cc"],
    hdrs = ["scheme_json.h"],
    copts = SMALL,
    deps = [
        ":scheme",
        "//core:util",
        "//core/io:json",
        "//core/io:json_integer",
    ],
)

ingot_library(
    name = "quantizer",
    srcs = ["quantizer.cc"],
    hdrs = [
        "grid_rules.h",
        "quantizer.h",
    ],
    copts = [
        "-O3",
        "-fno-trapping-math",
        # A second, narrower copy of each loop would serve only the ends of odd rows.
        "--param=vect-epilogues-nomask=0",
    ],
    deps = [
        ":scheme",
        "//core:util",
    ],
)

ingot_library(
    name = "weight",
    srcs = ["packed_matrix.cc"],
    hdrs = [
        "packed_matrix.h",
        "weight.h",
    ],
    copts = ["-O3"],
    deps = [
        ":pieces",
        ":quantizer",
        ":scheme",
        "//core:error",
        "//core:tensor",
        "//core:thread_pool",
        "//core:util",
    ],
)

ingot_test(
    name = "number_format_test",
    deps = [
        ":scheme_json",
        "//core:tensor_testing",
        "//core:testing",
    ],
)

ingot_test(
    name = "presets_test",
    data = ["//testdata:schemes"],
    deps = [
        ":scheme",
        ":weight",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:safetensors",
    ],
)

ingot_test(
    name = "quantizer_test",
    data = ["//testdata:quantizers"],
    deps = [
        ":quantizer",
        ":scheme",
        ":scheme_json",
        ":weight",
        "//core:tensor_testing",
        "//core:testing",
        "//core/io:safetensors",
    ],
)

ingot_library(
    name = "rows",
    srcs = ["rows.cc"],
    hdrs = ["rows.h"],
    deps = [
        ":weight",
        "//core:error",
        "//core:util",
    ],
)

ingot_test(
    name = "rows_test",
    deps = [
        ":rows",
        "//core:tensor_testing",
    ],
)

ingot_test(
    name = "round_trip_test",
    deps = [
        ":weight",
        "//core:tensor_testing",
        "//core:util",
    ],
)
