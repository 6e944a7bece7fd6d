# Made by: python tools/oracles/tokenizer_golden.py testdata/tokenizers
# and then: python tools/oracles/tokenizer_version_2.py testdata/tokenizers
# Those of encoders: python tools/oracles/subword_golden.py testdata/tokenizers
filegroup(
    name = "tokenizers",
    testonly = True,
    srcs = glob([
        "*.json",
        "*.jsonl",
    ]),
    visibility = ["//visibility:public"],
)
