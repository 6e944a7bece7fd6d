#pragma once

#include <cstdint>
#include <utility>
#include <variant>

#include "core/device.h"
#include "core/quant/packed_matrix.h"
#include "core/tensor.h"

namespace ingot {

// A parameter as it is stored: a tensor of floats, or a packed matrix. A handle, as both are.
class Weight {
 public:
  Weight() = default;
  Weight(Tensor dense) : stored_(std::move(dense)) {}
  Weight(PackedMatrix packed) : stored_(std::move(packed)) {}

  // Exactly one of the two is not null.
  const Tensor* dense() const { return std::get_if<Tensor>(&stored_); }
  const PackedMatrix* packed() const { return std::get_if<PackedMatrix>(&stored_); }

  int64_t rows() const {
    return std::visit([](const auto& stored) { return stored.rows(); }, stored_);
  }
  int64_t columns() const {
    return std::visit([](const auto& stored) { return stored.columns(); }, stored_);
  }
  int64_t byte_size() const {
    return std::visit([](const auto& stored) { return stored.byte_size(); }, stored_);
  }
  Shape shape() const { return dense() != nullptr ? dense()->shape() : Shape{rows(), columns()}; }

  Device* device() const { return (dense() != nullptr ? *dense() : packed()->codes()).device(); }
  // As Tensor::on, and as ingot::mirrored.
  Weight on(Device* target) const {
    return with_tensors(target, [=](const Tensor& part) { return part.on(target); });
  }
  Weight mirrored(Device* target) const {
    return with_tensors(target, [=](const Tensor& part) { return ingot::mirrored(part, target); });
  }

  // Writes `count` rows as f32, row after row.
  void read_rows(int64_t first, int64_t count, float* values) const {
    if (packed() != nullptr) return packed()->dequantize(first, count, values);
    // Without a view of the rows, which would allocate.
    const DType type = dense()->dtype();
    convert_floats(type, dense()->bytes().data() + first * columns() * size_of(type), DType::kF32,
                   values, count * columns());
  }

 private:
  template <class Move>
  Weight with_tensors(Device* target, const Move& move) const {
    if (device() == target) return *this;
    return dense() != nullptr ? Weight(move(*dense())) : Weight(packed()->with_parts(move));
  }

  std::variant<Tensor, PackedMatrix> stored_;
};

}  // namespace ingot
