#include "ptq/methods/method.h"

#include <algorithm>
#include <ranges>

#include "core/names.h"

namespace ingot::ptq {
namespace {

constexpr auto kMethods = std::to_array<std::pair<const Method*, std::string_view>>({
    {&kRtn, "rtn"},
    {&kMse, "mse"},
    {&kSmoothQuant, "smoothquant"},
    {&kAwq, "awq"},
    {&kGptq, "gptq"},
});

}  // namespace

// In squares that stay in the cache.
void make_symmetric(Tensor& matrix) {
  constexpr int64_t kSide = 32;
  const int64_t size = matrix.rows();
  float* values = matrix.data();
  for (int64_t left = 0; left < size; left += kSide) {
    for (int64_t row = left; row < size; ++row) {
      for (int64_t column = left; column < std::min(row, left + kSide); ++column)
        values[column * size + row] = values[row * size + column];
    }
  }
}

const Method& method_named(std::string_view name) {
  return *value_in(kMethods, lower_case(name), "method");
}

std::vector<std::string> method_names() {
  const auto names = std::views::values(kMethods);
  return {names.begin(), names.end()};
}

}  // namespace ingot::ptq
