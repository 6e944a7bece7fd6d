#pragma once

// What the tests of distilling blocks share.

#include <string>

#include "ptq/evaluate.h"
#include "ptq/quantize_model.h"
#include "ptq/testing.h"
#include "qat/block_distiller.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::testing {

// A tiny model with 3-bit blocks, and random text.
struct BlockCase {
  BlockCase(const std::string& name, int64_t count, const std::string& rules = "")
      : original(runtime::Model::open("testdata/" + name)),
        windows(random_windows(count, 32, 1)),
        recipe("rules { layers: '*_proj' weights: 'nl3/32/s8' } " + rules) {}

  runtime::ModelData quantized(const std::string& method) const {
    const ptq::Plan plan =
        ptq::plan_of(ptq::parse_recipe(format("method: '{}' {}", method, recipe)), original.spec());
    return ptq::quantize_model(original.data(), plan, *cpu::make_training_backend({1}), {windows});
  }

  runtime::ModelData distilled(TrainingBackend& backend, const Mesh& mesh = {}) const {
    runtime::ModelData student = quantized("rtn");
    qat::BlockDistiller distiller(original.data(), student, ptq::grouped(windows, 64), backend,
                                  mesh);
    while (distiller.blocks_done() < original.spec().layers()) distiller.distil_next();
    return student;
  }

  // On other text.
  double kl_of(const runtime::ModelData& model) const {
    const ptq::Predictor student = ptq::predictor_of(runtime::Model(model), {});
    return ptq::evaluate({&student, 1}, ptq::predictor_of(original, {}),
                         random_windows(1, 1600, 2).front(), 32, *cpu::make_training_backend({1}))
        .models[0]
        .kl.value_or(NAN);
  }

  runtime::Model original;
  ptq::Windows windows;
  std::string recipe;
};

}  // namespace ingot::testing
