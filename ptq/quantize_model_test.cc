#include "ptq/rtn.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/backend.h"
#include "runtime/session.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;

runtime::ModelData tiny() { return runtime::Model::open("testdata/tiny_llama").data(); }

TEST(Rtn, PacksEveryMatrixAndStoresATiedOneOnce) {
  ThreadPool threads(2);
  const auto path = scratch_folder() / "model.ingot";
  runtime::Model(round_to_nearest(tiny(), Scheme::preset("8da4w", 64), threads)).save(path);
  const runtime::ModelData model = runtime::Model::open(path).data();
  EXPECT_EQ(model.parameters.size(), tiny().parameters.size());
  EXPECT_EQ(model.info.kv_type, DType::kF16);
  for (const auto& [name, weight] : model.parameters) {
    if (weight.shape().size() == 1) continue;
    ASSERT_NE(weight.packed(), nullptr) << name;
    EXPECT_EQ(to_string(weight.packed()->spec()),
              name == "model.embed_tokens.weight" ? "int8/32" : "int4/64");
    EXPECT_EQ(reinterpret_cast<uintptr_t>(weight.packed()->codes().bytes().data()) % 64, 0U);
  }
  EXPECT_THAT([&] { round_to_nearest(model, Scheme::preset("w4a8"), threads); },
              FailsWith(ErrorCode::kInvalidArgument, "quantized already"));
}

TEST(Rtn, NamesALayerThatHoldsANaN) {
  ThreadPool threads(2);
  for (const std::string layer : {"model.layers.1.mlp.up_proj", "model.norm"}) {
    runtime::ModelData model = tiny();
    Weight& weight = model.parameters.at(layer + ".weight");
    weight = nan_tensor(weight.shape());
    EXPECT_THAT([&] { round_to_nearest(model, Scheme::preset("w4a8"), threads); },
                FailsWith(ErrorCode::kNumeric, layer));
  }
}

TEST(Rtn, ASequenceHasTheSameBitsAloneAndInABatch) {
  const auto backend = cpu::make_backend({3});
  const runtime::Model model(round_to_nearest(tiny(), Scheme::preset("w4a8"), backend->threads()));
  const std::vector<int32_t> tokens = {5, 80, 3, 299, 41, 7, 7};
  runtime::KvCache other(model.spec(), DType::kF16, 9);
  runtime::KvCache own(model.spec(), DType::kF16, 30);
  runtime::Workspace workspace;
  const Tensor states = model.transformer().states(
      *backend, {{{&other, std::span(tokens).last(3)}, {&own, tokens}}}, workspace);
  Tensor logits = nan_tensor({10, 300});
  model.transformer().logits(*backend, states, logits);
  EXPECT_TRUE(Identical(logits.slice_rows(3, 7), runtime::Session(model).feed_all(tokens)));
}

}  // namespace
}  // namespace ingot::ptq
