#include "runtime/text/bpe.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "core/error.h"
#include "runtime/text/byte_level.h"
#include "runtime/text/sentencepiece.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// Packs two non-negative numbers so that keys order by `high`, then by `low`.
uint64_t pack(int32_t high, int32_t low) {
  return (static_cast<uint64_t>(high) << 32) | static_cast<uint32_t>(low);
}

}  // namespace

Bpe::Bpe(Vocabulary vocabulary, const BpeSpec& spec, TokenizerStyle style)
    : vocabulary_(std::move(vocabulary)),
      byte_level_(style == TokenizerStyle::kByteLevel),
      fuse_unknown_(spec.fuse_unknown),
      ignore_merges_(spec.ignore_merges) {
  byte_ids_.fill(kNone);
  for (size_t byte = 0; byte < byte_ids_.size() && (byte_level_ || spec.byte_fallback); ++byte) {
    const std::string token = byte_level_ ? to_byte_level(std::string(1, static_cast<char>(byte)))
                                          : to_byte_token(static_cast<uint8_t>(byte));
    byte_ids_[byte] = vocabulary_.find(token).value_or(kNone);
  }
  // Files name an unknown token that they lack, harmlessly, when every byte has a token.
  if (spec.unknown_token && std::ranges::count(byte_ids_, kNone) > 0) {
    unknown_id_ = vocabulary_.find(*spec.unknown_token).value_or(kNone);
    if (unknown_id_ == kNone) {
      fail(ErrorCode::kCorrupt, "unk_token needs \"{}\", which is not in the vocabulary",
           *spec.unknown_token);
    }
  }
}

void Bpe::encode(std::string_view piece, std::vector<int32_t>& tokens) const {
  if (piece.size() > std::numeric_limits<int32_t>::max()) {
    fail(ErrorCode::kUnsupported, "the text has a single word of {} bytes", piece.size());
  }
  if (ignore_merges_) {
    if (const auto id = vocabulary_.find(byte_level_ ? to_byte_level(piece) : std::string(piece))) {
      tokens.push_back(*id);
      return;
    }
  }
  const size_t first = tokens.size();
  if (byte_level_) {
    append_bytes(piece, tokens);
  } else {
    append_characters(piece, tokens);
  }
  if (tokens.size() - first > 1) merge(tokens, first);
}

void Bpe::append_bytes(std::string_view piece, std::vector<int32_t>& tokens) const {
  bool after_unknown = false;
  for (const char byte : piece) {
    const int32_t id = byte_ids_[static_cast<uint8_t>(byte)];
    if (id != kNone) {
      tokens.push_back(id);
    } else if (unknown_id_ != kNone && !(fuse_unknown_ && after_unknown)) {
      tokens.push_back(unknown_id_);
    }
    after_unknown = id == kNone;
  }
}

void Bpe::append_characters(std::string_view piece, std::vector<int32_t>& tokens) const {
  const auto has_token = [&](char byte) { return byte_ids_[static_cast<uint8_t>(byte)] != kNone; };
  // As in `tokenizers`, an unknown token waits for the next character of the vocabulary, and so
  // comes after any byte tokens in between.
  bool unknown_waits = false;
  const auto append_unknown = [&] {
    if (std::exchange(unknown_waits, false)) tokens.push_back(unknown_id_);
  };
  for (size_t end = 0; end < piece.size();) {
    const size_t begin = end;
    next_character(piece, end);
    const std::string character(piece.substr(begin, end - begin));
    if (const auto id = vocabulary_.find(character)) {
      append_unknown();
      tokens.push_back(*id);
    } else if (std::ranges::all_of(character, has_token)) {
      append_bytes(character, tokens);
    } else if (unknown_id_ != kNone) {
      if (!fuse_unknown_) append_unknown();
      unknown_waits = true;
    }
  }
  append_unknown();
}

void Bpe::merge(std::vector<int32_t>& tokens, size_t first) const {
  // A linked list, in which a merged pair lives on in its left symbol.
  struct Symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
    const Vocabulary::Merge* with_next;  // Null if no rule joins them, or this symbol is gone.
  };
  const auto count = static_cast<int32_t>(tokens.size() - first);
  std::vector<Symbol> symbols(count);
  for (int32_t i = 0; i < count; ++i) {
    symbols[i] = {tokens[first + i], i - 1, i + 1 < count ? i + 1 : kNone, nullptr};
  }

  // A min-heap of pack(rank, left symbol). Outdated entries stay in it, and are skipped.
  std::vector<uint64_t> queue;
  queue.reserve(count);
  const auto look_ahead = [&](int32_t index) {
    Symbol& symbol = symbols[index];
    symbol.with_next =
        symbol.next == kNone ? nullptr : vocabulary_.find_merge(symbol.id, symbols[symbol.next].id);
    if (symbol.with_next == nullptr) return;
    queue.push_back(pack(symbol.with_next->rank, index));
    std::ranges::push_heap(queue, std::greater());
  };
  for (int32_t i = 0; i < count; ++i) look_ahead(i);

  while (!queue.empty()) {
    std::ranges::pop_heap(queue, std::greater());
    const uint64_t entry = queue.back();
    queue.pop_back();
    const auto index = static_cast<int32_t>(entry);
    Symbol& left = symbols[index];
    if (left.with_next == nullptr || pack(left.with_next->rank, index) != entry) continue;
    Symbol& right = symbols[left.next];
    left.id = left.with_next->result;
    left.next = right.next;
    right.with_next = nullptr;
    if (left.next != kNone) symbols[left.next].previous = index;
    if (left.previous != kNone) look_ahead(left.previous);
    look_ahead(index);
  }

  tokens.resize(first);
  for (int32_t i = 0; i != kNone; i = symbols[i].next) tokens.push_back(symbols[i].id);
}

}  // namespace ingot::runtime
