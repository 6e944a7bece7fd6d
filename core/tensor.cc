#include "core/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <new>
#include <numeric>
#include <utility>

#include "core/arithmetic.h"
#include "core/device.h"
#include "core/error.h"

namespace ingot {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kLargestBytes = int64_t{1} << 48;
constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kSmallestLazyZeros = 128 << 10;

std::shared_ptr<void> map_pages(int64_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return {pages, [bytes](void* start) { munmap(start, bytes); }};
}

std::shared_ptr<void> allocate(int64_t bytes) {
  if (bytes >= kHugePage) {
    std::shared_ptr<void> pages = map_pages(bytes);
    madvise(pages.get(), bytes, MADV_HUGEPAGE);
    return pages;
  }
  void* block = std::aligned_alloc(kAlignment, round_up(bytes + 1, kAlignment));
  if (block == nullptr) throw std::bad_alloc();
  return {block, std::free};
}

template <class T>
void transpose(const T* source, int64_t rows, int64_t columns, T* target) {
  constexpr int64_t kBand = 32;  // Rows that are read together, so that both sides stay in cache.
  for (int64_t first = 0; first < rows; first += kBand) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(first + kBand, rows); ++row) {
        target[column * rows + row] = source[row * columns + column];
      }
    }
  }
}

}  // namespace

[[gnu::cold]] std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t extent : shape)
    text += ingot::format("{}{}", text.empty() ? "" : ", ", extent);
  return ingot::format("[{}]", text);
}

int64_t byte_size(DType type, const Shape& shape) {
  // Empty dimensions count as 1 here, so that no partial product of a valid shape overflows.
  int64_t bound = size_of(type);
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > kLargestBytes / bound) {
      fail(ErrorCode::kInvalidArgument, "no tensor can have the shape {}", to_string(shape));
    }
    bound *= std::max<int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bound;
}

Tensor::Tensor(DType type, Shape shape, const void* data, std::shared_ptr<const void> owner,
               Device* device)
    : owner_(std::move(owner)),
      data_(static_cast<std::byte*>(const_cast<void*>(data))),
      device_(device),
      shape_(std::move(shape)),
      size_(ingot::byte_size(type, shape_) / size_of(type)),
      columns_(std::accumulate(shape_.begin() + (shape_.empty() ? 0 : 1), shape_.end(), int64_t{1},
                               std::multiplies<>())),
      dtype_(type) {}

Tensor Tensor::of_mapped_file(DType type, Shape shape, const void* data,
                              std::shared_ptr<const void> owner) {
  Tensor view(type, std::move(shape), data, std::move(owner));
  view.mapped_ = true;
  return view;
}

void Tensor::release_pages() const {
  if (!mapped_) return;
  const auto into_page = reinterpret_cast<uintptr_t>(data_) % sysconf(_SC_PAGESIZE);
  madvise(data_ - into_page, into_page + byte_size(), MADV_DONTNEED);
}

Tensor Tensor::empty(DType type, Shape shape, Device* device) {
  if (device != nullptr) return device->allocate(type, std::move(shape));
  const std::shared_ptr<void> storage = allocate(ingot::byte_size(type, shape));
  return {type, std::move(shape), storage.get(), storage};
}

Tensor Tensor::zeros(DType type, Shape shape, Device* device) {
  if (const int64_t bytes = ingot::byte_size(type, shape);
      device == nullptr && bytes >= kSmallestLazyZeros) {
    const std::shared_ptr<void> pages = map_pages(bytes);
    return {type, std::move(shape), pages.get(), pages};
  }
  Tensor tensor = empty(type, std::move(shape), device);
  tensor.fill_with_zeros();
  return tensor;
}

void Tensor::fill_with_zeros() {
  if (device_ != nullptr) return device_->clear(*this);
  std::ranges::fill(bytes(), std::byte{0});
}

void Tensor::copy_to(Tensor target) const {
  require(target.dtype_ == dtype_ && target.size_ == size_,
          "cannot copy {} values of {} to {} of {}", size_, name_of(dtype_), target.size_,
          name_of(target.dtype_));
  if (target.device_ != nullptr) {
    target.device_->copy(device_ == target.device_ ? *this : on_host(), target);
  } else if (device_ != nullptr) {
    device_->copy(*this, target);
  } else {
    std::ranges::copy(bytes(), target.data_);
  }
}

Tensor Tensor::on(Device* device) const {
  if (!*this || device == device_) return *this;
  Tensor copy = empty(dtype_, shape_, device);
  copy_to(copy);
  return copy;
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor view(dtype_, std::move(shape), data_, owner_, device_);
  if (view.size_ != size_) {
    fail(ErrorCode::kInvalidArgument, "cannot reshape {} to {}", to_string(shape_),
         to_string(view.shape_));
  }
  view.mapped_ = mapped_;
  return view;
}

Tensor Tensor::slice_rows(int64_t first, int64_t count) const {
  require(!shape_.empty() && first >= 0 && count >= 0 && count <= rows() - first,
          "cannot take {} rows from row {} of a tensor with {}", count, first, rows());
  Shape shape = shape_;
  shape[0] = count;
  Tensor view(dtype_, std::move(shape), data_ + first * columns_ * size_of(dtype_), owner_,
              device_);
  view.mapped_ = mapped_;
  return view;
}

Tensor Tensor::clone() const {
  Tensor copy = empty(dtype_, shape_, device_);
  copy_to(copy);
  return copy;
}

Tensor Tensor::to(DType type) const {
  if (type == dtype_) return *this;
  Tensor converted = empty(type, shape_, device_);
  if (device_ != nullptr) {
    device_->copy(*this, converted);
  } else {
    convert_floats(dtype_, data_, type, converted.data_, size_);
  }
  return converted;
}

Tensor Tensor::transposed() const {
  require(shape_.size() == 2 && is_float(dtype_), "cannot transpose {} {}", name_of(dtype_),
          to_string(shape_));
  const Tensor source = to(DType::kF32);
  Tensor target = empty(DType::kF32, {columns_, rows()});
  transpose(source.data(), rows(), columns_, target.data());
  return target.to(dtype_);
}

void Tensor::fail_access(DType wanted) const {
  require(device_ == nullptr, "a tensor of {} is on a device; read its on_host() copy",
          to_string(shape_));
  fail(ErrorCode::kInvalidArgument, "expected a tensor of {}, but got {} {}", name_of(wanted),
       name_of(dtype_), to_string(shape_));
}

}  // namespace ingot
