load("//tools/build:rules.bzl", "SMALL", "ingot_library", "ingot_test")

ingot_library(
    name = "tokenizer",
    srcs = [
        "text_stream.cc",
        "tokenizer.cc",
    ],
    hdrs = [
        "text_stream.h",
        "tokenizer.h",
    ],
    copts = SMALL,
    visibility = ["//:runtime_and_above"],
    deps = [
        ":added_tokens",
        ":bpe",
        ":normalizer",
        ":pre_tokenizer",
        ":sentencepiece",
        ":subwords",
        ":token_table",
        ":tokenizer_spec",
        ":unicode",
        "//core:error",
        "//core:tensor",
    ],
)

ingot_library(
    name = "chat_format",
    srcs = [
        "builtin_templates.cc",
        "chat_examples.cc",
        "chat_format.cc",
        "chat_renderer.cc",
    ],
    hdrs = [
        "builtin_templates.h",
        "chat_format.h",
        "chat_renderer.h",
    ],
    copts = SMALL,
    visibility = ["//:runtime_and_above"],
    deps = [
        ":conversation",
        ":tokenizer",
        ":unicode",
        "//core:error",
        "//runtime/text/jinja",
    ],
)

ingot_library(
    name = "conversation",
    srcs = ["conversation.cc"],
    hdrs = ["conversation.h"],
    copts = SMALL,
    visibility = ["//:runtime_and_above"],
    deps = ["//core:util"],
)

ingot_library(
    name = "tokenizer_version",
    srcs = ["tokenizer_version.cc"],
    hdrs = ["tokenizer_version.h"],
    copts = SMALL,
    visibility = ["//:runtime_and_above"],
    deps = [
        "//core:error",
        "//core/io:json",
        "//core/io:limits",
    ],
)

ingot_library(
    name = "tokenizer_types",
    hdrs = ["tokenizer_spec.h"],
)

ingot_library(
    name = "tokenizer_spec",
    srcs = ["tokenizer_spec.cc"],
    hdrs = ["tokenizer_spec.h"],
    copts = SMALL,
    visibility = ["//:runtime_and_above"],
    deps = [
        ":sentencepiece",
        ":subwords",
        ":tokenizer_json",
        ":tokenizer_version",
        "//core:error",
        "//core/io:json",
        "//core/io:limits",
    ],
)

ingot_library(
    name = "tokenizer_json",
    srcs = ["tokenizer_json.cc"],
    hdrs = ["tokenizer_json.h"],
    copts = SMALL,
    visibility = ["//runtime:__subpackages__"],
    deps = [
        ":sentencepiece",
        ":tokenizer_types",
        "//core/io:json",
        "//core/io:limits",
    ],
)

ingot_library(
    name = "subwords",
    srcs = [
        "aligned_text.cc",
        "bert_characters.cc",
        "character_map.cc",
        "subword_normalizer.cc",
        "subword_normalizer.h",
        "subwords.cc",
        "word_models.cc",
        "word_models.h",
    ],
    hdrs = [
        "aligned_text.h",
        "bert_characters.h",
        "character_map.h",
        "subwords.h",
    ],
    visibility = ["//runtime:__subpackages__"],
    deps = [
        ":added_tokens",
        ":bpe",
        ":regex",
        ":sentencepiece",
        ":tokenizer_json",
        ":unicode",
        "//core:error",
        "//core/io:json",
        "//core/io:limits",
        "@utf8proc",
    ],
)

ingot_library(
    name = "framer",
    srcs = ["framer.cc"],
    hdrs = ["framer.h"],
    copts = SMALL,
    visibility = ["//:runtime_and_above"],
    deps = [
        ":subwords",
        ":token_table",
        ":tokenizer",
        ":tokenizer_json",
        ":unicode",
        "//core/io:json",
        "//core/io:limits",
    ],
)

ingot_library(
    name = "added_tokens",
    srcs = ["added_tokens.cc"],
    hdrs = ["added_tokens.h"],
    copts = SMALL,
    deps = [
        ":regex",
        ":tokenizer_types",
        ":unicode",
    ],
)

ingot_library(
    name = "pre_tokenizer",
    srcs = ["pre_tokenizer.cc"],
    hdrs = ["pre_tokenizer.h"],
    copts = SMALL,
    deps = [
        ":regex",
        ":tokenizer_spec",
        ":unicode",
        "//core/io:limits",
    ],
)

ingot_library(
    name = "regex",
    srcs = ["regex.cc"],
    hdrs = ["regex.h"],
    copts = SMALL,
    visibility = ["//:runtime_and_above"],
    deps = [
        "//core:error",
        "//core/io:limits",
        "@pcre2",
    ],
)

ingot_library(
    name = "normalizer",
    srcs = ["normalizer.cc"],
    hdrs = ["normalizer.h"],
    copts = SMALL,
    deps = [
        ":sentencepiece",
        ":tokenizer_spec",
        ":unicode",
    ],
)

ingot_library(
    name = "token_table",
    srcs = ["token_table.cc"],
    hdrs = ["token_table.h"],
    copts = SMALL,
    deps = [
        ":bpe",
        ":sentencepiece",
        ":tokenizer_spec",
    ],
)

ingot_library(
    name = "sentencepiece",
    srcs = ["sentencepiece.cc"],
    hdrs = ["sentencepiece.h"],
    copts = SMALL,
    visibility = ["//:runtime_and_above"],
    deps = ["//core:error"],
)

ingot_library(
    name = "bpe",
    srcs = [
        "bpe.cc",
        "byte_level.cc",
        "vocabulary.cc",
    ],
    hdrs = [
        "bpe.h",
        "byte_level.h",
        "vocabulary.h",
    ],
    visibility = ["//runtime:__subpackages__"],
    deps = [
        ":sentencepiece",
        ":tokenizer_types",
        ":unicode",
        "//core:error",
        "//core:tensor",
        "//core:util",
        "@xxhash",
    ],
)

ingot_library(
    name = "unicode",
    srcs = [
        "nfc.cc",
        "unicode.cc",
        "utf8.cc",
    ],
    hdrs = [
        "nfc.h",
        "unicode.h",
        "utf8.h",
    ],
    visibility = ["//:runtime_and_above"],
    deps = [
        "//core:error",
        "@utf8proc",
    ],
)

ingot_test(
    name = "tokenizer_test",
    data = ["//testdata/tokenizers"],
    deps = [
        ":tokenizer",
        "//core:testing",
        "//core/io:file",
        "//core/io:json",
    ],
)

ingot_test(
    name = "chat_format_test",
    srcs = [
        "chat_examples_test.cc",
        "chat_format_test.cc",
        "chat_testing.h",
    ],
    data = ["//testdata/tokenizers"],
    deps = [
        ":chat_format",
        "//core:testing",
        "//core/io:file",
        "//core/io:json",
    ],
)

ingot_test(
    name = "text_stream_test",
    data = ["//testdata/tokenizers"],
    deps = [
        ":tokenizer",
        "//core:testing",
        "//core/io:file",
    ],
)

ingot_library(
    name = "stop_strings",
    srcs = ["stop_strings.cc"],
    hdrs = ["stop_strings.h"],
    copts = SMALL,
    visibility = ["//runtime:__subpackages__"],
    deps = [
        ":unicode",
        "//core:error",
    ],
)

ingot_test(
    name = "round_trip_test",
    data = ["//testdata/tokenizers"],
    deps = [
        ":sentencepiece",
        ":tokenizer",
        ":unicode",
        "//core:testing",
        "//core:util",
        "//core/io:file",
    ],
)

ingot_test(
    name = "framer_test",
    data = ["//testdata/tokenizers"],
    deps = [
        ":framer",
        "//core:testing",
        "//core/io:file",
    ],
)
