// Models that are quantized and run by several ranks, against one process.

#include "core/cluster/exchange.h"
#include "core/cluster/ranks_testing.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "ptq/evaluate.h"
#include "ptq/quantize_model.h"
#include "ptq/recipe.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;
using runtime::Model;
using runtime::ModelData;

struct Layout {
  int ranks;
  int stages = 1;
  int parts = 1;
};

std::ostream& operator<<(std::ostream& out, const Layout& layout) {
  return out << layout.stages << " stages x " << layout.parts << " parts";
}

Tensor values_of(const Weight& weight) {
  Tensor values = nan_tensor({weight.rows(), weight.columns()});
  weight.read_rows(0, weight.rows(), values.data());
  return values;
}

class Ranks : public ::testing::Test {
 protected:
  Ranks() {
    // Five windows divide evenly among no number of ranks here, and the last is short.
    Random random(0);
    for (const int length : {24, 24, 24, 24, 7}) {
      std::vector<int32_t>& window = windows_.emplace_back(length);
      for (int32_t& token : window) token = static_cast<int32_t>(random.below(256));
    }
  }

  static void on_mesh(const Layout& layout, const std::function<void(const Mesh&)>& body) {
    SCOPED_TRACE(layout);
    on_ranks(layout.ranks,
             [&](const auto& ranks) { body(Mesh::of(ranks, layout.stages, layout.parts)); });
  }

  ModelData quantized(const ModelData& model, const std::string& recipe, const Mesh& mesh = {}) {
    return quantize_model(
        model, plan_of(parse_recipe(recipe), model.info.spec), *backend_,
        {.windows = windows_, .mesh = mesh, .scratch_folder = ::testing::TempDir()});
  }

  runtime::Session session_of(const ModelData& model, const Mesh& mesh = {}) {
    return runtime::Session(
        Model(model),
        {.backend = forward_, .chunk = 10, .shard = runtime::split_model(model, mesh)});
  }

  Tensor logits_of(const ModelData& model, const Mesh& mesh = {}) {
    return session_of(model, mesh).feed_all(windows_[0]);
  }

  void expect_identical(const ModelData& actual, const ModelData& expected) {
    ASSERT_EQ(actual.parameters.size(), expected.parameters.size());
    for (const auto& [name, weight] : expected.parameters)
      EXPECT_TRUE(Identical(values_of(actual.parameters.at(name)), values_of(weight))) << name;
    ASSERT_EQ(actual.activations.size(), expected.activations.size());
    for (const auto& [name, grids] : expected.activations) {
      EXPECT_TRUE(actual.activations.at(name).inputs == grids.inputs) << name;
      EXPECT_TRUE(actual.activations.at(name).outputs == grids.outputs) << name;
    }
    EXPECT_TRUE(Identical(logits_of(actual), logits_of(expected)));
  }

  double kl_between(const ModelData& model, const ModelData& reference) {
    const Predictor predictor = predictor_of(Model(model), {forward_});
    return evaluate({&predictor, 1}, predictor_of(Model(reference), {forward_}), windows_[0], 24,
                    *backend_)
        .models[0]
        .kl.value_or(NAN);
  }

  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({1});
  std::shared_ptr<Backend> forward_ = forward_of(backend_);
  ModelData llama_ = Model::open("testdata/tiny_llama").data();
  ModelData gpt2_ = Model::open("testdata/tiny_gpt2").data();
  Windows windows_;
  const std::vector<Layout> splits_ = {{2, 2, 1}, {2, 1, 2}, {4, 2, 2}};
  const std::vector<Layout> layouts_ = {{2},       {3},    {2, 2, 1}, {2, 1, 2},
                                        {4, 2, 2}, {4, 2}, {4, 1, 2}};
};

TEST_F(Ranks, MinMaxCalibrationGivesIdenticalScalesAndLogits) {
  for (const ModelData& model : {llama_, gpt2_}) {
    for (const std::string scheme : {"int8", "int8_sq", "fp8", "fp4"}) {
      SCOPED_TRACE(scheme);
      const std::string recipe = format("preset: '{}'", scheme);
      const ModelData expected = quantized(model, recipe);
      ASSERT_FALSE(expected.activations.empty());
      for (const Layout& layout : layouts_) {
        on_mesh(layout, [&](const Mesh& mesh) {
          const ModelData actual = quantized(model, recipe, mesh);
          if (mesh.all->rank() == 0) expect_identical(actual, expected);
        });
      }
    }
  }
}

TEST_F(Ranks, ListedFormatsTravelBetweenProcesses) {
  const std::string recipe =
      "method: 'mse' rules { layers: '*' weights: 'nf4/32' } rules { layers: '*.mlp.*' weights: "
      "'q2_k' }";
  const ModelData expected = quantized(llama_, recipe);
  for (const Layout& layout : layouts_) {
    on_mesh(layout, [&](const Mesh& mesh) {
      const ModelData actual = quantized(llama_, recipe, mesh);
      if (mesh.all->rank() == 0) expect_identical(actual, expected);
    });
  }
}

TEST_F(Ranks, HistogramsMergeAndARankMayHaveNoWindow) {
  windows_.resize(2);
  for (const std::string observer : {"minmax", "percentile", "mse"}) {
    SCOPED_TRACE(observer);
    const std::string recipe = format("preset: 'int8' observer: '{}'", observer);
    const ModelData expected = quantized(llama_, recipe);
    on_mesh({3},
            [&](const Mesh& mesh) { expect_identical(quantized(llama_, recipe, mesh), expected); });
  }
}

TEST_F(Ranks, MergedMomentsGiveNearlyTheCodesOfOneProcess) {
  for (const std::string recipe : {"preset: 'w4a8' method: 'gptq'", "preset: 'int4_awq'"}) {
    SCOPED_TRACE(recipe);
    const ModelData expected = quantized(llama_, recipe);
    const double loss = kl_between(expected, llama_);
    for (const Layout& layout : layouts_) {
      on_mesh(layout, [&](const Mesh& mesh) {
        const ModelData actual = quantized(llama_, recipe, mesh);
        // A sum's order may flip a code. Leaving out one rank's windows changes as much as `loss`.
        EXPECT_TRUE(mesh.all->rank() != 0 || kl_between(actual, expected) < 0.1 * loss);
      });
    }
  }
}

TEST_F(Ranks, QuantizedModelsGiveTheSameBitsHoweverTheyAreSplit) {
  for (const std::string& name : tiny_models()) {
    const ModelData original = Model::open("testdata/" + name).data();
    for (const std::string scheme : {"w4a8", "8da4w", "int8_sq", "int4wo"}) {
      SCOPED_TRACE(name + " in " + scheme);
      const ModelData model = quantized(original, format("preset: '{}'", scheme));
      const Tensor expected = logits_of(model);
      for (const Layout& layout : splits_) {
        if (layout.parts > model.info.spec.mixers<runtime::AttentionSpec>().front()->kv_heads)
          continue;
        on_mesh(layout, [&](const Mesh& mesh) {
          const Tensor actual = logits_of(model, mesh);
          EXPECT_TRUE(mesh.stages->rank() != 0 || Identical(actual, expected));
        });
      }
    }
  }
}

TEST_F(Ranks, FloatModelsAgreeToTheirTolerance) {
  for (const ModelData& model : {gpt2_, llama_}) {
    const Tensor expected = logits_of(model);
    for (const Layout& layout : splits_) {
      on_mesh(layout, [&](const Mesh& mesh) {
        const Tensor actual = logits_of(model, mesh);
        if (mesh.stages->rank() != 0) return;
        EXPECT_TRUE(Near(actual, expected, 0, 1e-4));
      });
    }
  }
}

TEST_F(Ranks, EveryRankGeneratesTheTextOfOneProcess) {
  const ModelData model = quantized(llama_, "preset: 'w4a8'");
  for (const float temperature : {0.0f, 1.0f}) {
    for (const bool lookup : {false, true}) {
      const runtime::GenerateOptions options = {
          40, Sampling{.temperature = temperature}, 5, {lookup}};
      const auto expected = session_of(model).generate(windows_[0], options).tokens;
      ASSERT_GT(expected.size(), 5U);
      for (const Layout& layout : splits_) {
        on_mesh(layout, [&](const Mesh& mesh) {
          EXPECT_EQ(session_of(model, mesh).generate(windows_[0], options).tokens, expected);
        });
      }
    }
  }
}

TEST_F(Ranks, TheSharesHoldEachMatrixOfTheBlocksOnce) {
  const auto bytes_of_blocks = [](const ModelData& model) {
    int64_t bytes = 0;
    for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
      if (layer.kind == runtime::LayerKind::kLinear && model.parameters.contains(layer.weight_name))
        bytes += model.parameters.at(layer.weight_name).byte_size();
    }
    return bytes;
  };
  on_mesh({4, 2, 2}, [&](const Mesh& mesh) {
    const int64_t own = bytes_of_blocks(runtime::split_model(llama_, mesh)->narrow(llama_));
    EXPECT_LT(own, bytes_of_blocks(llama_) / 3);
    EXPECT_EQ(sum_over(*mesh.all, own), bytes_of_blocks(llama_));
  });
}

TEST_F(Ranks, ASplitThatCannotBeMadeIsRefused) {
  const auto bad = ErrorCode::kInvalidArgument;
  on_mesh({3, 3, 1}, [&](const Mesh& mesh) {
    EXPECT_THAT([&] { session_of(llama_, mesh); }, FailsWith(bad, "2 blocks cannot be cut into 3"));
  });
  on_mesh({3, 1, 3}, [&](const Mesh& mesh) {
    EXPECT_THAT([&] { quantized(llama_, "preset: 'w4a8'", mesh); }, FailsWith(bad, "2 key heads"));
    const Tensor logits = logits_of(gpt2_, mesh);
    EXPECT_TRUE(Near(logits, logits_of(gpt2_), 0, 1e-4));
  });
  ModelData rounding = quantized(llama_, "preset: 'w4a8'");
  rounding.activations.at(runtime::BlockNames(1).value).outputs =
      Scheme::preset("w4a8").linear.inputs;
  on_mesh({2, 1, 2}, [&](const Mesh& mesh) {
    EXPECT_THAT([&] { session_of(rounding, mesh); }, FailsWith(bad, "its outputs share scales"));
  });
}

}  // namespace
}  // namespace ingot::ptq
