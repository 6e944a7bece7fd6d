#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/backend.h"
#include "runtime/model/model_data.h"

namespace ingot::runtime {

// The keys and values of one sequence. Memory is taken as positions are filled, on the device of
// the first back end that runs it.
class KvCache {
 public:
  // In the model's own types, unless one is given for all blocks.
  KvCache(const ModelInfo& model, int64_t capacity, std::optional<DType> type = std::nullopt);

  int64_t length() const { return length_; }
  int64_t capacity() const { return capacity_; }
  // Forgets the positions from `length` on, if there are any.
  void truncate(int64_t length) { length_ = std::min(length_, length); }
  // With memory of its own.
  KvCache clone() const;

  // For copying: views of all that holds the first `positions`, which are filled, and their size.
  std::vector<Tensor> pieces(int64_t positions) const;
  int64_t bytes_for(int64_t positions) const;
  // Counts the first `length` positions as filled. The caller then writes their pieces().
  void extend(int64_t length, Device* device);

 private:
  friend class Transformer;
  void reserve(int64_t length, Device* device);

  AttentionShape shape_;
  std::vector<DType> types_;
  std::vector<KvLayer> layers_;
  int64_t capacity_;
  int64_t length_ = 0;
};

}  // namespace ingot::runtime
