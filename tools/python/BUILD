load("//tools/build:rules.bzl", "COLD", "ingot_binary")

# Python's own symbols stay undefined until it loads this.
ingot_binary(
    name = "_native.so",
    srcs = [
        "bindings.h",
        "commands.cc",
        "encoders.cc",
        "gil.h",
        "models.cc",
        "module.cc",
        "observer.cc",
    ],
    additional_linker_inputs = ["exports.map"],
    copts = COLD + ["-fvisibility=hidden"],
    linkopts = ["-Wl,--version-script=$(location exports.map)"],
    linkshared = True,
    deps = [
        "//core:util",
        "//ptq/job",
        "//qat/job:open_model",
        "//runtime:encoder",
        "//runtime:metadata",
        "//runtime/c:headers",
        "//runtime/cuda:training_backend",
        "//tools/cli:command_line",
        "//tools/cli:launch",
        "//tools/cli:main",
        "//tools/cli:terminal",
        "//tools/serve:service",
        "@nanobind",
    ],
)
