load("//tools/build:rules.bzl", "COLD", "ingot_library", "ingot_test")

package(default_visibility = ["//:tools_layer"])

ingot_library(
    name = "service",
    srcs = [
        "requests.cc",
        "service.cc",
    ],
    hdrs = [
        "request_error.h",
        "requests.h",
        "service.h",
    ],
    copts = COLD,
    deps = [
        "//core:error",
        "//core/io:limits",
        "//core/io:record_json",
        "//ptq/data:layouts",
        "//ptq/job:request",
        "//runtime/constraints",
        "//runtime/cpu:backend",
        "//runtime/queries",
        "//runtime/queries:scheduler_thread",
    ],
)

ingot_library(
    name = "server",
    srcs = [
        "access.cc",
        "http_server.cc",
        "responses.cc",
        "responses.h",
        "server.cc",
    ],
    hdrs = [
        "access.h",
        "http_server.h",
        "server.h",
    ],
    copts = COLD,
    implementation_deps = [
        "@httplib",
        "@libcrypto",
    ],
    deps = [
        ":service",
        "//core:util",
        "//core/io:record_json",
        "//ptq:memory_room",
        "//runtime:encoder",
        "//runtime/text:unicode",
    ],
)

ingot_test(
    name = "server_test",
    data = ["//testdata:encoders"],
    deps = [
        ":server",
        "//core:testing",
        "//core/io:json",
        "//runtime/constraints:testing",
    ],
)
