#include "runtime/text/vocabulary.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::runtime {
namespace {

constexpr uint64_t kLayoutVersion = 1;
constexpr int32_t kEmpty = -1;

struct Header {
  uint64_t checksum;  // Of the JSON, the layout's version, and all of the array that follows this.
  uint32_t tokens;
  uint32_t ids;
  uint32_t merges;
  uint32_t spelling_bytes;
  uint32_t settings_bytes;
  uint32_t scores;

  static int64_t slots_for(uint32_t entries) {
    return static_cast<int64_t>(std::bit_ceil(uint64_t{entries} + entries / 2 + 1));
  }
  int64_t words() const {
    return static_cast<int64_t>(sizeof(Header) / 4) + 2 * int64_t{tokens} + ids +
           slots_for(tokens) + slots_for(merges) + 4 * int64_t{merges} + 2 * int64_t{scores} +
           ceil_div(int64_t{spelling_bytes} + settings_bytes, 4);
  }
};

Header header_of(const Tensor& array) {
  Header header = {};
  std::memcpy(&header, array.address(), std::min<size_t>(sizeof header, array.byte_size()));
  return header;
}

uint64_t checksum_of(const Tensor& array, std::string_view json) {
  const auto rest = array.bytes().subspan(sizeof(Header::checksum));
  return XXH3_64bits_withSeed(rest.data(), rest.size(),
                              XXH3_64bits_withSeed(json.data(), json.size(), kLayoutVersion));
}

// Open addressing, with the next slot taken on a collision.
template <class Matches>
int32_t* probe(std::span<int32_t> slots, uint64_t hash, size_t entries, const Matches& matches) {
  for (size_t i = 0; i < slots.size(); ++i) {
    int32_t& slot = slots[(hash + i) & (slots.size() - 1)];
    if (slot == kEmpty || (static_cast<size_t>(slot) < entries && matches(slot))) return &slot;
  }
  return nullptr;
}

}  // namespace

Vocabulary::Vocabulary(Tensor array) : array_(std::move(array)) {
  const Header header = header_of(array_);
  std::span<int32_t> rest = array_.values<int32_t>().subspan(sizeof header / 4);
  const auto take = [&](size_t words) {
    return std::exchange(rest, rest.subspan(words)).first(words);
  };
  ids_ = take(header.tokens);
  ends_ = take(header.tokens);
  tokens_by_id_ = take(header.ids);
  token_slots_ = take(Header::slots_for(header.tokens));
  merge_slots_ = take(Header::slots_for(header.merges));
  merges_ = {reinterpret_cast<Merge*>(take(4 * size_t{header.merges}).data()), header.merges};
  scores_ = take(2 * size_t{header.scores});
  spellings_ = {reinterpret_cast<const char*>(rest.data()), header.spelling_bytes};
  settings_ = {spellings_.end(), header.settings_bytes};
}

[[gnu::cold]] Vocabulary Vocabulary::build(const TokenizerSpec& spec, std::string_view json) {
  if (json.size() > INT32_MAX) fail(ErrorCode::kUnsupported, "it has {} bytes", json.size());
  const auto& tokens = spec.vocabulary;
  std::string text;
  Header header = {.tokens = static_cast<uint32_t>(tokens.size()),
                   .merges = static_cast<uint32_t>(spec.bpe.merges.size()),
                   .settings_bytes = static_cast<uint32_t>(spec.settings_json.size()),
                   .scores = static_cast<uint32_t>(spec.scores.size())};
  for (const auto& [token, id] : tokens) {
    text += token;
    header.ids = std::max<uint32_t>(header.ids, id + 1);
  }
  header.spelling_bytes = text.size();
  text += spec.settings_json;
  Tensor array = Tensor::empty(DType::kI32, {header.words()});
  std::ranges::fill(array.values<int32_t>(), kEmpty);
  std::memcpy(array.address(), &header, sizeof header);

  Vocabulary built(array);
  std::ranges::copy(text, const_cast<char*>(built.spellings_.data()));
  std::ranges::copy(std::as_bytes(std::span(spec.scores)),
                    std::as_writable_bytes(built.scores_).begin());
  for (int32_t i = 0, end = 0; i < std::ssize(tokens); ++i) {
    const auto& [token, id] = tokens[i];
    built.ids_[i] = id;
    built.ends_[i] = end += static_cast<int32_t>(token.size());
    built.tokens_by_id_[id] = *built.slot_of(token) = i;
  }
  const auto id_of = [&](const std::string& token) {
    const std::optional<int32_t> id = built.find(token);
    if (!id)
      fail(ErrorCode::kCorrupt, "a merge needs \"{}\", which is not in the vocabulary", token);
    return *id;
  };
  for (int32_t rank = 0; const auto& [left, right] : spec.bpe.merges) {
    const Merge& merge =
        built.merges_[rank] = {id_of(left), id_of(right), id_of(left + right), rank};
    *built.slot_of(merge.left, merge.right) = rank++;
  }
  header.checksum = checksum_of(array, json);
  std::memcpy(array.address(), &header, sizeof header);
  return built;
}

std::optional<Vocabulary> Vocabulary::adopt(const Tensor& array, std::string_view json) {
  if (!array || array.dtype() != DType::kI32) return std::nullopt;
  const Header header = header_of(array);
  if (header.words() != array.size() || header.checksum != checksum_of(array, json))
    return std::nullopt;
  // Anyone can compute the checksum, and ids go on to index a model's rows.
  Vocabulary stored(array);
  const auto is_id = [&](int32_t id) { return id >= 0 && id < stored.id_count(); };
  if (!std::ranges::all_of(stored.ids_, is_id) ||
      !std::ranges::all_of(stored.merges_, is_id, &Merge::result))
    return std::nullopt;
  return stored;
}

std::string_view Vocabulary::spelling(int32_t token) const {
  const size_t begin = std::min<size_t>(token == 0 ? 0 : ends_[token - 1], spellings_.size());
  return spellings_.substr(begin, ends_[token] - begin);
}

int32_t* Vocabulary::slot_of(std::string_view token) const {
  return probe(token_slots_, XXH3_64bits(token.data(), token.size()), ids_.size(),
               [&](int32_t found) { return spelling(found) == token; });
}

int32_t* Vocabulary::slot_of(int32_t left, int32_t right) const {
  const uint64_t pair = static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
  return probe(merge_slots_, XXH3_64bits(&pair, sizeof pair), merges_.size(), [&](int32_t found) {
    return merges_[found].left == left && merges_[found].right == right;
  });
}

std::optional<int32_t> Vocabulary::find(std::string_view token) const {
  const int32_t* slot = slot_of(token);
  return slot == nullptr || *slot == kEmpty ? std::nullopt : std::optional(ids_[*slot]);
}

std::optional<std::string_view> Vocabulary::token_of(int32_t id) const {
  if (id < 0 || id >= id_count()) return std::nullopt;
  const int32_t token = tokens_by_id_[id];
  return token >= 0 && token < token_count() ? std::optional(spelling(token)) : std::nullopt;
}

double Vocabulary::score_of(int32_t id) const {
  double score = 0;
  std::memcpy(&score, &scores_[2 * size_t{static_cast<uint32_t>(id)}], sizeof score);
  return score;
}

const Vocabulary::Merge* Vocabulary::find_merge(int32_t left, int32_t right) const {
  const int32_t* slot = slot_of(left, right);
  return slot == nullptr || *slot == kEmpty ? nullptr : &merges_[*slot];
}

}  // namespace ingot::runtime
