#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.h"

namespace ingot {

class Device;

using Shape = std::vector<int64_t>;

// "[2, 3]".
std::string to_string(const Shape& shape);
// Fails on a negative dimension, and on a size that no machine could hold.
int64_t byte_size(DType type, const Shape& shape);

// A contiguous, row-major array. It is a handle: copies share the elements, and clone() does not.
// A tensor that views a mapped file must not be written to. The elements of one that is on a
// device are out of the host's reach: data(), row(), values() and bytes() fail.
class Tensor {
 public:
  // No tensor at all, such as a missing bias.
  Tensor() = default;
  // Views `data`, which stays valid while `owner` lives.
  Tensor(DType type, Shape shape, const void* data, std::shared_ptr<const void> owner,
         Device* device = nullptr);

  // The same, where `data` lies in a read-only mapping of a file.
  static Tensor of_mapped_file(DType type, Shape shape, const void* data,
                               std::shared_ptr<const void> owner);

  // Both are aligned to 64 bytes. The pages of a large zeros() cost nothing until they are touched.
  static Tensor empty(DType type, Shape shape, Device* device = nullptr);
  static Tensor zeros(DType type, Shape shape, Device* device = nullptr);

  template <class T>
  static Tensor from(std::span<const T> values, Shape shape) {
    Tensor tensor = empty(dtype_of<T>(), {std::ssize(values)});
    std::ranges::copy(values, tensor.data<T>());
    return tensor.reshaped(std::move(shape));
  }

  explicit operator bool() const { return owner_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return size_ * size_of(dtype_); }
  // The tensor seen as a matrix: the first dimension, and all the others.
  int64_t rows() const { return shape_.empty() ? 1 : shape_[0]; }
  int64_t columns() const { return columns_; }

  // T must be the tensor's type.
  template <class T = float>
  const T* data() const {
    if (dtype_ != dtype_of<T>() || device_ != nullptr) fail_access(dtype_of<T>());
    return reinterpret_cast<const T*>(data_);
  }
  template <class T = float>
  T* data() {
    return const_cast<T*>(static_cast<const Tensor&>(*this).data<T>());
  }
  template <class T = float>
  const T* row(int64_t index) const {
    return data<T>() + index * columns_;
  }
  template <class T = float>
  T* row(int64_t index) {
    return data<T>() + index * columns_;
  }
  template <class T = float>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <class T = float>
  std::span<T> values() {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  std::span<const std::byte> bytes() const { return const_cast<Tensor&>(*this).bytes(); }
  std::span<std::byte> bytes() {
    if (device_ != nullptr) fail_access(dtype_);
    return {data_, static_cast<size_t>(byte_size())};
  }

  // Null for the host.
  Device* device() const { return device_; }
  // Of the first element, in whichever memory holds it.
  void* address() const { return data_; }
  // A copy in that memory, or this same tensor if it is there already.
  Tensor on(Device* device) const;
  Tensor on_host() const { return on(nullptr); }
  // The target has this type and size. Either may be anywhere.
  void copy_to(Tensor target) const;
  void fill_with_zeros();

  // Views of the same elements.
  Tensor reshaped(Shape shape) const;
  Tensor slice_rows(int64_t first, int64_t count) const;

  Tensor clone() const;
  // Converts between float types. Returns this same tensor if it already has the type.
  Tensor to(DType type) const;
  // A copy of a matrix of floats, with rows and columns exchanged.
  Tensor transposed() const;

  bool is_mapped() const { return mapped_; }
  // Lets the pages of a mapped file leave this process's memory; reading brings them back. It does
  // nothing to any other tensor.
  void release_pages() const;

 private:
  [[noreturn]] void fail_access(DType wanted) const;

  std::shared_ptr<const void> owner_;
  std::byte* data_ = nullptr;
  Device* device_ = nullptr;
  Shape shape_;
  int64_t size_ = 0;
  int64_t columns_ = 0;
  DType dtype_ = DType::kF32;
  bool mapped_ = false;
};

using TensorMap = std::map<std::string, Tensor, std::less<>>;

}  // namespace ingot
