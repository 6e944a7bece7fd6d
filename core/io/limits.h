#pragma once

// The most that Ingot accepts from a file. Each limit is well above what real models need, and is
// checked before the memory or time that it guards is spent. docs/limits.md lists them for users.

#include <cstdint>
#include <string_view>

#include "core/error.h"

namespace ingot::limits {

// Of a safetensors header, whose own limit this is, and of a pickle, a configuration, a tokenizer,
// a chat template or a recipe.
inline constexpr int64_t kHeaderBytes = 100'000'000;
// Of one line of JSONL, which may hold a whole book.
inline constexpr int64_t kRecordBytes = 64'000'000;

// Copying or printing a value recurses.
inline constexpr int64_t kJsonDepth = 64;
// A value takes two bytes in a file, and up to a hundred in memory.
inline constexpr int64_t kJsonValues = 8'000'000;
// A tensor takes about 50. Each makes one value at most, so this also bounds the memory.
inline constexpr int64_t kPickleOpcodes = 4'000'000;
// Of one call in a pickle, which copies them.
inline constexpr int64_t kPickleArguments = 16;

// In one file. A checkpoint has up to a hundred for each layer.
inline constexpr int64_t kTensors = 200'000;
inline constexpr int64_t kDimensions = 8;
// Of a tensor's name, and of a tokenizer's added token.
inline constexpr int64_t kNameBytes = 1000;

// In a PEFT adapter's rank_pattern or alpha_pattern. Each is tried on each module.
inline constexpr int64_t kAdapterPatterns = 10'000;

inline constexpr int64_t kLayers = 1024;
// Of a vocabulary, a width or a number of heads.
inline constexpr int64_t kExtent = 1 << 24;
// Of a convolution.
inline constexpr int64_t kTaps = 256;
// The number of a delta net's heads, and their size.
inline constexpr int64_t kDeltaExtent = 1024;
inline constexpr int64_t kContext = 1 << 24;

// A tokenizer's tables are indexed by id, so a damaged id must not size them.
inline constexpr int64_t kTokenIds = 1 << 22;
// Of all the chat templates beside a model's default one.
inline constexpr int64_t kNamedTemplateBytes = 4'000'000;
// The tokens that have a role, such as eos_token.
inline constexpr int64_t kNamedTokens = 1000;
// Each is a level of recursion.
inline constexpr int64_t kPreTokenizerSteps = 64;
// Those that a tokenizer puts around every text.
inline constexpr int64_t kFrameTokens = 64;
// How far a tokenizer's pattern may backtrack for one match: this, and more for each byte of text.
inline constexpr int64_t kPatternSteps = 100'000;
inline constexpr int64_t kPatternStepsPerByte = 64;

// `what` is the plural of what is counted, as in "it has more than 8 dimensions".
inline void check(uint64_t count, int64_t limit, std::string_view what) {
  if (count > static_cast<uint64_t>(limit))
    fail(ErrorCode::kUnsupported, "it has more than {} {}, which is Ingot's limit", limit, what);
}

}  // namespace ingot::limits
