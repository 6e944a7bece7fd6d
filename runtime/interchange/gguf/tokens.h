#pragma once

// What llama.cpp knows of tokenizers without a file's saying so.

#include <array>
#include <cstdint>
#include <string_view>

#include "runtime/text/tokenizer_version.h"

namespace ingot::gguf {

enum TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

// llama.cpp reads no pattern from the file. It has a list of its own, which `name` picks from.
struct KnownSplit {
  std::string_view name;
  bool isolates_digits;
  std::string_view pattern;
  bool ignores_merges;  // Those that do also open a text with bos, unless the file says otherwise.
};

inline constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwen35Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

inline constexpr std::string_view kGpt4oPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// Of those that are alike, an export names the first.
inline constexpr auto kKnownSplits = std::to_array<KnownSplit>({
    {"gpt-2", false, runtime::kGpt2Pattern, false},
    {"smollm", true, runtime::kGpt2Pattern, false},
    {"refact", true, runtime::kGpt2Pattern, false},
    {"starcoder", true, runtime::kGpt2Pattern, false},
    {"llama-bpe", false, kLlama3Pattern, true},
    {"llama3", false, kLlama3Pattern, true},
    {"llama-v3", false, kLlama3Pattern, true},
    {"lfm2", false, kLlama3Pattern, true},
    {"dbrx", false, kLlama3Pattern, false},
    {"smaug-bpe", false, kLlama3Pattern, false},
    {"qwen2", false, kQwen2Pattern, false},
    {"deepseek-r1-qwen", false, kQwen2Pattern, false},
    {"qwen35", false, kQwen35Pattern, false},
    {"tekken", false, kTekkenPattern, true},
    {"gpt-4o", false, kGpt4oPattern, false},
});

// In a model whose general.name has "phi3", each added token but these swallows the white space
// after it, as in Phi-3's own tokenizer.
inline constexpr auto kUnstrippedInPhi3 =
    std::to_array<std::string_view>({"<unk>", "<s>", "<|endoftext|>"});

// llama.cpp stops on the eos token, and on the token that each of these keys names. The last three
// otherwise serve only to fill in the middle of source code.
inline constexpr std::array kStopKeys = {"eot", "eom", "fim_pad", "fim_rep", "fim_sep"};
// It also stops on any token that is spelled so.
inline constexpr auto kKnownStops = std::to_array<std::string_view>(
    {"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|endoftext|>", "<end_of_turn>"});

}  // namespace ingot::gguf
