#include "runtime/cpu/linear.h"

#include <algorithm>
#include <functional>

#include "core/error.h"
#include "core/per_thread.h"
#include "runtime/cpu/dense_linear.h"
#include "runtime/cpu/dequantizing_linear.h"
#include "runtime/cpu/integer_linear.h"
#include "runtime/cpu/onednn.h"

namespace ingot::cpu {
namespace {

// oneDNN repacks float weights on each call, which takes many rows to repay; fewer where it has
// bf16 or int8 instructions to gain from.
constexpr int64_t kFewestF32Rows = 96;
constexpr int64_t kFewestNarrowRows = 16;

enum class Product : uint8_t { kInteger, kDequantizing, kDense };

struct Choice {
  Product product;
  std::optional<std::string> onednn;  // Its kernel's name, if oneDNN does the product.
};

Choice choose(Isa isa, ThreadPool& threads, const LinearWeights& layer, int64_t rows) {
  const PackedMatrix* packed = layer.weight.packed();
  if (packed == nullptr) {
    const bool suits =
        layer.weight.dense()->dtype() == DType::kBf16
            ? layer.may_round_inputs && isa >= Isa::kAvx512Vnni && rows >= kFewestNarrowRows
            : isa != Isa::kPortable && rows >= kFewestF32Rows;
    return {Product::kDense,
            suits && !layer.fixed_order ? onednn_kernel(threads, layer, rows) : std::nullopt};
  }
  if (!multiplies_integers(packed->spec(), layer.inputs)) return {Product::kDequantizing};
  const bool suits = isa == Isa::kAmx && rows >= kFewestNarrowRows && has_one_sum(layer);
  return {Product::kInteger,
          suits ? onednn_integer_kernel(threads, *packed, rows + 1) : std::nullopt};
}

// Whether two layers with one kind of product can be given the same prepared input.
bool share_input(const LinearWeights& a, const LinearWeights& b) {
  if (a.inputs != b.inputs || a.input_scales.size() != b.input_scales.size()) return false;
  return !a.input_scales || std::ranges::equal(a.input_scales.bytes(), b.input_scales.bytes());
}

// Multiplies by `scales` and rounds to `grid`, where each is present. `output` may be `input`.
void condition(ThreadPool& threads, const Tensor& input, const Tensor& scales,
               const std::optional<QuantSpec>& grid, Tensor& output) {
  threads.for_ranges(input.rows(), input.columns(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float* values = input.row(row);
      if (scales) {
        std::transform(values, values + input.columns(), scales.data(), output.row(row),
                       std::multiplies<>());
        values = output.row(row);
      }
      if (grid) fake_quantize_row(*grid, values, input.columns(), output.row(row));
    }
  });
}

// Integer kernels do their own rounding. The result lasts until this thread's next call.
const Tensor* prepared_input(ThreadPool& threads, const Tensor& input, const LinearWeights& layer,
                             Product product) {
  const std::optional<QuantSpec> grid = product == Product::kInteger ? std::nullopt : layer.inputs;
  if (!grid && !layer.input_scales) return &input;
  auto& storage = per_thread<Tensor>([] {});
  auto& prepared = per_thread<Tensor>([] {});
  if (storage.size() < input.size()) storage = Tensor::empty(DType::kF32, {input.size()});
  prepared = storage.slice_rows(0, input.size()).reshaped(input.shape());
  condition(threads, input, layer.input_scales, grid, prepared);
  return &prepared;
}

void multiply(Isa isa, ThreadPool& threads, const Choice& choice, const Tensor& input,
              std::span<const Projection> projections) {
  switch (choice.product) {
    case Product::kInteger:
      if (choice.onednn) return integer_linear_by_onednn(threads, input, projections);
      return integer_linear(integer_kernels(isa), threads, input, projections);
    case Product::kDequantizing:
      return dequantizing_linear(isa, threads, input, projections);
    case Product::kDense:
      if (!choice.onednn) return dense_linear(isa, threads, input, projections);
      for (const auto& [layer, output] : projections)
        onednn_linear(threads, input, *layer, *output);
  }
}

}  // namespace

void linear(Isa isa, ThreadPool& threads, const Tensor& input,
            std::span<const Projection> projections) {
  // Each pass takes a run of layers that one prepared input and one parallel loop can serve.
  while (!projections.empty()) {
    const LinearWeights& first = *projections.front().layer;
    const Choice choice = choose(isa, threads, first, input.rows());
    size_t count = 1;
    for (; count < projections.size(); ++count) {
      const LinearWeights& layer = *projections[count].layer;
      const Choice next = choose(isa, threads, layer, input.rows());
      if (next.product != choice.product || next.onednn != choice.onednn ||
          !share_input(first, layer)) {
        break;
      }
    }
    multiply(isa, threads, choice, *prepared_input(threads, input, first, choice.product),
             projections.first(count));
    for (const auto& [layer, output] : projections.first(count)) {
      if (layer->outputs) condition(threads, *output, {}, layer->outputs, *output);
    }
    projections = projections.subspan(count);
  }
}

bool fused_linear(Isa isa, ThreadPool& threads, const Tensor& input,
                  std::span<const Projection> projections, const Fusion& fusion) {
  for (const auto& [layer, output] : projections) {
    if (layer->input_scales || layer->outputs || layer->weight.packed() == nullptr) return false;
    const Choice choice = choose(isa, threads, *layer, input.rows());
    if (choice.product != Product::kInteger || choice.onednn ||
        !share_input(*projections.front().layer, *layer)) {
      return false;
    }
  }
  integer_linear(integer_kernels(isa), threads, input, projections, fusion);
  return true;
}

std::string linear_kernel_name(Isa isa, ThreadPool& threads, const LinearWeights& layer,
                               int64_t rows) {
  const Choice choice = choose(isa, threads, layer, rows);
  const PackedMatrix* packed = layer.weight.packed();
  const std::string_view weights = packed != nullptr
                                       ? facts_of(packed->spec().format).name
                                       : ingot::name_of(layer.weight.dense()->dtype());
  if (choice.onednn) return ingot::format("{}_onednn_{}", weights, *choice.onednn);
  return ingot::format("{}_{}_{}", weights, choice.product == Product::kInteger ? "int8" : "f32",
                       name_of(std::min(isa, Isa::kAvx512Vnni)));
}

}  // namespace ingot::cpu
