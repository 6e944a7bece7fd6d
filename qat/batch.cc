#include "qat/batch.h"

#include <algorithm>

#include "core/autograd/training_backend.h"
#include "core/error.h"

namespace ingot::qat {
namespace {

Tensor rows_of(const Tensor& matrix, const std::vector<int64_t>& rows) {
  Tensor chosen = Tensor::empty(DType::kF32, {std::ssize(rows), matrix.columns()});
  for (int64_t i = 0; i < chosen.rows(); ++i)
    std::copy_n(matrix.row(rows[i]), matrix.columns(), chosen.row(i));
  return chosen;
}

}  // namespace

std::vector<RaggedBatch> without_padding(const Batch& batch, int64_t most_tokens) {
  const int64_t size = std::ssize(batch.inputs);
  if (size == 0) return {};
  require(batch.length > 0 && size % batch.length == 0 && std::ssize(batch.targets) == size,
          "{} inputs and {} targets are not whole sequences of {}", size, batch.targets.size(),
          batch.length);
  std::vector<RaggedBatch> parts;
  std::vector<std::vector<int64_t>> sources;  // For each part, its scored rows in `batch`.
  for (int64_t first = 0; first < size; first += batch.length) {
    int64_t length = batch.length;
    while (length > 0 && batch.targets[first + length - 1] == kIgnoredTarget) --length;
    if (length == 0) continue;
    if (parts.empty() || std::ssize(parts.back().inputs) + length > most_tokens) {
      parts.emplace_back();
      sources.emplace_back();
    }
    RaggedBatch& part = parts.back();
    part.lengths.push_back(length);
    for (int64_t row = first; row < first + length; ++row) {
      if (batch.targets[row] != kIgnoredTarget) {
        part.scored_rows.push_back(static_cast<int32_t>(part.inputs.size()));
        part.targets.push_back(batch.targets[row]);
        sources.back().push_back(row);
      }
      part.inputs.push_back(batch.inputs[row]);
    }
  }
  for (size_t i = 0; batch.teacher_states && i < parts.size(); ++i)
    parts[i].teacher_states = rows_of(batch.teacher_states, sources[i]);
  return parts;
}

}  // namespace ingot::qat
