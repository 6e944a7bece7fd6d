#pragma once

// The text that `quantize` calibrates on: the user's, the model's own, or both.

#include <memory>

#include "ptq/job/job.h"
#include "ptq/job/request.h"
#include "ptq/job/room.h"
#include "ptq/quantize_model.h"
#include "runtime/model.h"

namespace ingot::ptq {

// All that it is given outlives it.
class CalibrationText {
 public:
  // Reads any data, which is quick, and says which of the request's settings go unused.
  CalibrationText(const Request& request, const Job& job, const runtime::Model& model,
                  const Plan& plan, bool measures_costs);

  // What memory is checked by, before the model writes.
  CalibrationJob planned() const;
  // Has the model write its share, and says what the text is.
  QuantizeOptions finish(const Mesh& mesh, const std::shared_ptr<Backend>& backend) &&;

 private:
  void take_data(const std::string& path, int64_t windows);
  void take_examples(int64_t tokens);

  const Request& request_;
  const Job& job_;
  const runtime::Model& model_;
  bool measures_costs_;
  int64_t length_;
  int64_t own_windows_ = 0;
  QuantizeOptions options_;
};

}  // namespace ingot::ptq
