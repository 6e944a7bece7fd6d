// A saved conversation: a Header, its tokens, and the cache of the first of them.

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/error.h"
#include "runtime/session.h"

namespace ingot::runtime {
namespace {

// The first holds every position of every layer. The second holds what a cache keeps that has
// sliding or recurrent layers.
constexpr std::string_view kMagicOfAll = "IngotKv1";
constexpr std::string_view kMagicOfLatest = "IngotKv2";
constexpr size_t kSampledBytes = 1024;

struct Header {
  std::array<char, 8> magic;
  uint64_t checksum;  // Of all that follows it.
  uint64_t model;
  int64_t tokens;
  int64_t cached;
};

// What stood for the model in format version 1. It misses the spec, and most of each parameter.
uint64_t sampled_identity_of(const ModelData& model) {
  uint64_t hash = 0;
  for (const auto& [name, weight] : model.parameters) {
    const PackedMatrix* packed = weight.packed();
    for (const Tensor* part : {packed != nullptr ? &packed->codes() : weight.dense(),
                               packed != nullptr ? &packed->scales() : weight.dense()}) {
      hash = XXH3_64bits_withSeed(
          part->bytes().data(), std::min(part->bytes().size(), kSampledBytes), hash + part->size());
    }
  }
  std::string rounding;
  for (const DType type : model.info.kv_types) rounding += name_of(type);
  for (const auto& [layer, grids] : model.activations) {
    for (const std::optional<QuantSpec>& grid : {grids.inputs, grids.outputs}) {
      if (!grid) continue;
      rounding +=
          format("{} {} {}", layer, to_string(*grid), std::bit_cast<uint32_t>(grid->tensor_scale));
    }
  }
  return XXH3_64bits_withSeed(rounding.data(), rounding.size(), hash);
}

uint64_t checksum_of(std::span<const std::byte> saved) {
  const auto rest = saved.subspan(offsetof(Header, model));
  return XXH3_64bits(rest.data(), rest.size());
}

std::string_view magic_of(const KvCache& cache) {
  return cache.keeps_all() ? kMagicOfAll : kMagicOfLatest;
}

// The first form holds whole tiles, and the tokens after those are read again.
int64_t saved_of(int64_t positions, const KvCache& cache) {
  return cache.keeps_all() ? positions / KvLayer::kTile * KvLayer::kTile : positions;
}

}  // namespace

size_t Session::saved_size() const {
  return sizeof(Header) + tokens().size_bytes() +
         cache_.bytes_for(saved_of(cache_.usable_for(length()), cache_));
}

void Session::save(std::span<std::byte> target) const {
  require(target.size() == saved_size(), "the conversation takes {} bytes, not {}", saved_size(),
          target.size());
  Header header = {
      {}, 0, model_.identity(), length(), saved_of(cache_.usable_for(length()), cache_)};
  std::ranges::copy(magic_of(cache_), header.magic.begin());
  std::ranges::copy(std::as_bytes(tokens()), target.begin() + sizeof header);
  cache_.write(header.cached, target.subspan(sizeof header + tokens().size_bytes()));
  std::memcpy(target.data(), &header, sizeof header);
  header.checksum = checksum_of(target);
  std::memcpy(target.data(), &header, sizeof header);
}

void Session::restore(std::span<const std::byte> saved) {
  Header header = {};
  if (saved.size() >= sizeof header) std::memcpy(&header, saved.data(), sizeof header);
  const std::string_view magic(header.magic.data(), header.magic.size());
  if (magic != kMagicOfAll && magic != kMagicOfLatest)
    fail(ErrorCode::kCorrupt, "this is not a conversation that this version of Ingot can restore");
  const auto expect_whole = [](bool holds) {
    if (!holds) fail(ErrorCode::kCorrupt, "the saved conversation is cut short or damaged");
  };
  expect_whole(header.checksum == checksum_of(saved) && header.cached >= 0 &&
               header.cached <= header.tokens);
  const bool is_certain = header.model == model_.identity();
  require(is_certain ||
              (model_.adapter() == nullptr && header.model == sampled_identity_of(model_.data())),
          "another model saved this conversation");
  if (header.tokens > capacity()) {
    fail(ErrorCode::kContextFull, "the conversation has {} tokens, and the context takes {}",
         header.tokens, capacity());
  }
  saved = saved.subspan(sizeof header);
  // A model with windows once saved all its positions.
  const bool is_own_form = magic == magic_of(cache_);
  expect_whole(is_own_form
                   ? header.cached == saved_of(header.cached, cache_) &&
                         std::ssize(saved) == 4 * header.tokens + cache_.bytes_for(header.cached)
                   : std::ssize(saved) >= 4 * header.tokens);

  std::vector<int32_t> tokens(header.tokens);
  std::ranges::copy(saved.first(4 * tokens.size()),
                    std::as_writable_bytes(std::span(tokens)).begin());
  saved = saved.subspan(4 * tokens.size());
  if (!tokens.empty()) transformer_.check(tokens, 0, capacity());
  // The cache may be that of a slightly different model, or of no use. The tokens are then read
  // again.
  if (!is_certain || !is_own_form) header.cached = 0;
  KvCache cache = transformer_.make_cache(capacity());
  cache.expect(header.tokens);
  cache.read(header.cached, saved, backend_->device());
  tokens_ = std::move(tokens);
  cache_ = std::move(cache);
}

}  // namespace ingot::runtime
