#pragma once

// A tokenizer's tokens and merges, as hash tables in one array. A file stores that array beside
// its tokenizer.json, so that a model opens without parsing megabytes of JSON.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/tensor.h"
#include "runtime/text/tokenizer_spec.h"

namespace ingot::runtime {

// A handle, as Tensor is. Tokens are spelled as the file spells them.
class Vocabulary {
 public:
  struct Merge {
    int32_t left;
    int32_t right;
    int32_t result;
    int32_t rank;
  };

  // `spec` was parsed from `json`. Fails with kCorrupt if a merge needs a token that is missing.
  static Vocabulary build(const TokenizerSpec& spec, std::string_view json);
  // None unless `array` is whole, and this version of the code built it from this same JSON.
  static std::optional<Vocabulary> adopt(const Tensor& array, std::string_view json);
  const Tensor& array() const { return array_; }

  // TokenizerSpec::settings_json.
  std::string_view settings_json() const { return settings_; }
  int32_t token_count() const { return static_cast<int32_t>(ids_.size()); }
  // One more than the largest id.
  int32_t id_count() const { return static_cast<int32_t>(tokens_by_id_.size()); }

  std::optional<int32_t> find(std::string_view token) const;
  std::optional<std::string_view> token_of(int32_t id) const;
  // Unigram's, for an id below score_count(). Other styles have none.
  double score_of(int32_t id) const;
  int32_t score_count() const { return static_cast<int32_t>(scores_.size() / 2); }
  // Null if no rule joins them.
  const Merge* find_merge(int32_t left, int32_t right) const;

 private:
  explicit Vocabulary(Tensor array);

  std::string_view spelling(int32_t token) const;
  // The slot that holds it, or the empty one where it belongs. Null if the table is full.
  int32_t* slot_of(std::string_view token) const;
  int32_t* slot_of(int32_t left, int32_t right) const;

  // These view the array, in this order, after a header. Only build() writes through them. Tokens
  // are counted in the file's order, and a slot holds the number of a token or of a merge, or -1.
  Tensor array_;
  std::span<int32_t> ids_;
  std::span<int32_t> ends_;  // Of each token in spellings_.
  std::span<int32_t> tokens_by_id_;
  std::span<int32_t> token_slots_;
  std::span<int32_t> merge_slots_;
  std::span<Merge> merges_;
  std::span<int32_t> scores_;  // Two words for each double, which may be unaligned.
  std::string_view spellings_;
  std::string_view settings_;
};

}  // namespace ingot::runtime
