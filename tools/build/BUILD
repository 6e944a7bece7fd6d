sh_test(
    name = "prefix_test",
    size = "small",
    srcs = ["prefix_test.sh"],
    data = [
        "prefix.sh",
        "serve_folder.pl",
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
