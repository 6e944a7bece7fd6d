#include "runtime/cuda/linear.h"

#include <functional>
#include <vector>

#include "runtime/cuda/geometry.h"
#include "runtime/cuda/kernels/dense_product.h"
#include "runtime/cuda/product_plan.h"

namespace ingot::cuda {
namespace {

bool uses_blas(const LinearWeights& layer, int64_t rows) {
  return layer.weight.dense() != nullptr && !layer.fixed_order && rows > kDenseTokens;
}

bool round_inputs_alike(const LinearWeights& a, const LinearWeights& b) {
  return a.inputs == b.inputs && a.input_scales.address() == b.input_scales.address();
}

// Whether one launch can serve both, from the same prepared inputs.
bool can_share_launch(const LinearWeights& a, const LinearWeights& b) {
  if (a.weight.packed() == nullptr || b.weight.packed() == nullptr) return false;
  QuantSpec grid = b.weight.packed()->spec();
  grid.tensor_scale = a.weight.packed()->spec().tensor_scale;
  return grid == a.weight.packed()->spec() && round_inputs_alike(a, b);
}

// The inputs of the latest product. The next may read them too, whatever its weights' grid.
struct PreparedInputs {
  const LinearWeights* layer = nullptr;
  InputLayout layout = {};
  const uint8_t* records = nullptr;
  const float* token_terms = nullptr;

  bool serves(const LinearWeights& other, const InputLayout& wanted) const {
    return layer != nullptr && layout == wanted && round_inputs_alike(*layer, other);
  }
};

PreparedInputs prepare_inputs(Gpu& gpu, Operands& operands, const LazyRows& input,
                              const LinearWeights& layer, const Product& product) {
  const std::optional<QuantSpec>& grid = layer.inputs;
  const InputLayout& layout = product.input_layout;
  const PrepareInputs prepare = {
      input.source,

      grid.value_or(QuantSpec()), layout,
      operands.scratch<uint8_t>(product.token_groups * layout.group_bytes()),
      operands.scratch(input.count)};
  Geometry geometry = over_rows(input.count, input.source.columns);
  // A few long rows go to several blocks each.
  geometry.grid[1] = std::min(ceil_div(input.source.columns, geometry.threads * kOctet),
                              gpu.properties().processors / input.count);
  gpu.launch(prepare_inputs_kernel(layout.integers, grid), geometry, prepare);
  return {&layer, layout, prepare.records, prepare.token_terms};
}

void packed_product(Gpu& gpu, Operands& operands, const LazyRows& input,
                    std::span<const Projection> projections, std::span<float* const> outputs,
                    bool adds_to_output, PreparedInputs& prepared) {
  const LinearWeights& first = *projections.front().layer;
  std::vector<const PackedMatrix*> matrices;
  for (const Projection& each : projections) matrices.push_back(each.layer->weight.packed());
  OutputUse use = {adds_to_output};
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (const float* row : {input.source.values, input.source.factor}) {
      use.is_also_an_input |= row != nullptr &&
                              std::less<const float*>()(row, outputs[i] + matrices[i]->rows()) &&
                              std::less<const float*>()(outputs[i], row + input.source.columns);
    }
  }
  auto [shape, geometry, product] =
      plan_product(gpu.properties(), matrices, first.inputs, input.count, use);
  const bool integers = product.input_layout.integers;
  for (size_t i = 0; i < matrices.size(); ++i) {
    const PackedParts parts = packed_parts(operands, *matrices[i]);
    const QuantSpec& spec = parts.spec;
    ProductMatrix& matrix = product.matrices[i];
    matrix.codes = parts.codes;
    matrix.scales = parts.scales;
    matrix.offsets = parts.offsets;
    matrix.scale_units = parts.scale_units;
    matrix.offset_units = parts.offset_units;
    matrix.row_sums = integers && first.inputs->has_zero_point() ? parts.row_sums : nullptr;
    matrix.bias = operands.in(projections[i].layer->bias);
    matrix.output = outputs[i];
    matrix.tensor_scale =
        spec.then_e4m3 || spec.scale_type == DType::kE4m3 ? spec.tensor_scale_or_one() : 1;
  }
  if (product.rounds_inputs) {
    product.source = input.source;
  } else {
    if (!prepared.serves(first, product.input_layout))
      prepared = prepare_inputs(gpu, operands, input, first, product);
    product.inputs = prepared.records;
    product.token_terms = prepared.token_terms;
  }
  const QuantSpec& spec = matrices.front()->spec();
  gpu.launch(has_code_table(spec) ? table_product_kernel(spec, integers, shape)
             : integers           ? integer_product_kernel(spec, shape)
                                  : float_product_kernel(spec, shape),
             geometry, product);
}

void dense_product(Gpu& gpu, Operands& operands, const LazyRows& input, const LinearWeights& layer,
                   float* output) {
  const Tensor& weight = *layer.weight.dense();
  const bool on_blas = uses_blas(layer, input.count);
  const DType type = on_blas ? weight.dtype() : DType::kF32;
  const void* inputs = input.source.values;
  if (type != DType::kF32 || layer.inputs || layer.input_scales ||
      input.source.step != RowSource::Step::kNone) {
    void* written = operands.scratch<std::byte>(input.count * weight.columns() * size_of(type));
    write_rows(gpu, input, layer.inputs, written, type);
    inputs = written;
  }
  if (on_blas) {
    const void* factor = operands.in<void>(weight);
    gpu.stream().gemm({{inputs},
                       {factor, true},
                       type,
                       output,
                       DType::kF32,
                       input.count,
                       weight.rows(),
                       weight.columns()});
  } else {
    gpu.launch(dense_product_kernel(),
               {{ceil_div(weight.rows(), kDenseRows) * ceil_div(input.count, kDenseTokens)},
                int64_t{kDenseRows} * kWarpSize},
               {operands.in<void>(weight), weight.dtype(), static_cast<int>(weight.rows()),
                static_cast<int>(weight.columns()), static_cast<const float*>(inputs),
                static_cast<int>(input.count), output});
  }
  if (!layer.bias) return;
  const int64_t count = input.count * weight.rows();
  gpu.launch(combine_kernel(), over_elements(count),
             {output, 1, operands.in(layer.bias), 1, weight.rows(), output, count});
}

}  // namespace

bool can_add_to_output(const LinearWeights& layer) {
  return layer.weight.packed() != nullptr && !layer.outputs;
}

void linear(Gpu& gpu, Operands& operands, const LazyRows& input,
            std::span<const Projection> projections, bool adds_to_output) {
  PreparedInputs prepared;
  while (!projections.empty() && input.count > 0) {
    const LinearWeights& first = *projections.front().layer;
    size_t count = 1;
    while (count < std::min<size_t>(projections.size(), kMostMatrices) &&
           can_share_launch(first, *projections[count].layer))
      ++count;
    std::vector<float*> outputs;
    for (const Projection& each : projections.first(count)) {
      outputs.push_back(adds_to_output ? operands.in_out(*each.output)
                                       : operands.out(*each.output));
    }
    LazyRows scaled = input;
    scaled.source.column_scales = operands.in(first.input_scales);
    if (first.weight.packed() != nullptr) {
      packed_product(gpu, operands, scaled, projections.first(count), outputs, adds_to_output,
                     prepared);
    } else {
      dense_product(gpu, operands, scaled, first, outputs.front());
    }
    for (size_t i = 0; i < count; ++i) {
      const LinearWeights& layer = *projections[i].layer;
      if (layer.outputs)
        write_rows(gpu, {{outputs[i], static_cast<int>(layer.weight.rows())}, input.count},
                   layer.outputs, outputs[i]);
    }
    projections = projections.subspan(count);
  }
}

std::string linear_kernel_name(const LinearWeights& layer, int64_t rows) {
  if (const PackedMatrix* packed = layer.weight.packed()) {
    return multiplies_integers(packed->spec(), layer.inputs) ? "cuda/mma_int8" : "cuda/mma_f16";
  }
  return uses_blas(layer, rows) ? "cublas" : "cuda/dense";
}

}  // namespace ingot::cuda
