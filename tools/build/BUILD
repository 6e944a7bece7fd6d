load("@rules_shell//shell:sh_test.bzl", "sh_test")
load(":rules.bzl", "QUICK", "ingot_binary", "precompiled_headers")

precompiled_headers()

sh_test(
    name = "prefix_test",
    size = "small",
    srcs = ["prefix_test.sh"],
    data = [
        "prefix.sh",
        ":serve_folder",
    ],
)

constraint_setting(name = "availability")

# No platform has it, so a target that asks for it is skipped. Loading @platforms//:incompatible
# would download another rule set.
constraint_value(
    name = "unavailable",
    constraint_setting = ":availability",
    visibility = ["//runtime/cuda:__subpackages__"],
)

config_setting(
    name = "sanitized",
    values = {"platform_suffix": "sanitize"},
    visibility = ["//visibility:public"],
)

ingot_binary(
    name = "serve_folder",
    testonly = True,
    srcs = ["serve_folder.cc"],
    copts = QUICK,
    deps = [
        "//core/io:file",
        "//runtime/hub:loopback_server",
    ],
)
