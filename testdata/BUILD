package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

filegroup(
    name = "quantizers",
    srcs = glob(["quantizers/*"]),
)

filegroup(
    name = "schemes",
    srcs = glob(["schemes/*"]),
)

filegroup(
    name = "tiny_gpt2",
    srcs = glob(["tiny_gpt2/*"]),
)

filegroup(
    name = "tiny_llama",
    srcs = glob(["tiny_llama/*"]),
)

filegroup(
    name = "tiny_models",
    srcs = glob(["tiny_*/*"]),
)

filegroup(
    name = "checkpoints",
    srcs = glob(["checkpoints/**"]),
)

filegroup(
    name = "released",
    srcs = glob(["released/**"]),
)

filegroup(
    name = "embedding",
    srcs = [
        "tiny_chat.ingot",
        ":tiny_gpt2",
        ":tiny_llama",
    ],
)

filegroup(
    name = "encoders",
    srcs = glob(["encoders/**"]),
)

filegroup(
    name = "jinja",
    srcs = ["jinja/golden.json"],
)
