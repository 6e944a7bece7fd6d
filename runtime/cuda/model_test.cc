#include <thread>
#include "core/io/safetensors.h"
#include "runtime/cuda/testing.h"
#include "runtime/session.h"

namespace ingot::cuda {
namespace {

using namespace ingot::testing;

using runtime::Model;
using runtime::Session;

class CudaModel : public CudaTest {
 protected:
  Model quantized(const std::string& family, const Scheme& scheme) {
    runtime::ModelData model = Model::open("testdata/" + family).data();
    model.info.scheme = scheme.name;
    model.info.kv_types = {scheme.kv_type};
    model.info.generation.stop_tokens.clear();
    for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
      if (!layer.takes_grid()) continue;
      const LayerScheme& grids =
          layer.kind == runtime::LayerKind::kLinear ? scheme.linear : scheme.head;
      Weight& weight = model.parameters.at(layer.weight_name);
      if (weight.dense() != nullptr) weight = reference_->pack(*weight.dense(), grids.weights);
      if (layer.multiplies() && grids.inputs) model.activations[layer.name].inputs = grids.inputs;
    }
    return Model(model);
  }

  const std::vector<int32_t> prompt_ = {5, 200, 17, 3, 99, 140, 8};
};

TEST_F(CudaModel, FloatLogitsAreTransformers) {
  for (const std::string& family : tiny_models()) {
    const std::string folder = format("testdata/{}", family);
    const TensorMap golden = read_safetensors(folder + "/golden.safetensors").tensors;
    Session session(Model(Model::open(folder).data().with_float_type(DType::kF32)), {forward_});
    EXPECT_TRUE(Near(session.feed_all(golden.at("tokens").values<int32_t>().first(40)).on_host(),
                     golden.at("logits"), 0, 2 * kF16Tolerance))
        << folder;
  }
}

TEST_F(CudaModel, GeneratesWhatTheHostDoes) {
  for (const char* family : {"tiny_llama", "tiny_gpt2"}) {
    for (const char* preset : {"w4a8", "int4wo"}) {
      const Model model = quantized(family, Scheme::preset(preset));
      EXPECT_EQ(Session(model, {forward_}).generate(prompt_, {6, Sampling()}).tokens,
                Session(model).generate(prompt_, {6, Sampling()}).tokens)
          << family << " " << preset;
    }
  }
}

TEST_F(CudaModel, ARecurrentSessionGoesBackThroughItsSnapshot) {
  const Model model = quantized("tiny_lfm2", Scheme::preset("w4a8"));
  std::vector<int32_t> tokens(19, 7);
  std::ranges::copy(prompt_, tokens.begin());
  Session session(model, {forward_});
  const Tensor expected = session.feed_all(tokens).on_host().slice_rows(5, 1);
  session.rewind(5);
  EXPECT_TRUE(Identical(session.fork().feed_all({&tokens[5], 1}).on_host(), expected));
  EXPECT_TRUE(Identical(session.feed_all({&tokens[5], 1}).on_host(), expected));
}

// The first test to run on a new machine: every kind of launch that a token takes, in a second.
TEST_F(CudaModel, Smoke) {
  const Model model = quantized("tiny_llama", Scheme::preset("w4a8"));
  EXPECT_EQ(Session(model, {forward_}).generate(prompt_, {4, Sampling()}).tokens,
            Session(model).generate(prompt_, {4, Sampling()}).tokens);
}

TEST_F(CudaModel, NoSwitchChangesABit) {
  const Model model = quantized("tiny_llama", Scheme::preset("w4a8"));
  const auto logits_on = [&](const std::shared_ptr<Backend>& backend) {
    return Session(model, {.backend = backend, .chunk = 1}).feed_all(prompt_).on_host();
  };
  const Tensor usual = logits_on(forward_);
  for (const char* name : {"no_early_launch", "no_graphs", "no_bulk_copies", "no_carve_out"})
    EXPECT_TRUE(Identical(logits_on(backend_with(name)), usual)) << name;

  const auto plain = backend_with("no_graphs");
  logits_on(plain);
  EXPECT_EQ(dynamic_cast<Gpu&>(*plain->device()).queue().launched().graphs, 0);
  EXPECT_THAT([&] { backend_with("no_graph"); }, FailsWith(ErrorCode::kUnsupported, "no_graphs"));
}

TEST_F(CudaModel, ADecodeStepIsOneGraphAndAllocatesNothing) {
  if (gpu().properties().switches.no_graphs) GTEST_SKIP() << "graphs are switched off";
  Session session(quantized("tiny_llama", Scheme::preset("w4a8")), {forward_});
  using Counts = std::array<int64_t, 3>;
  std::vector<Counts> counts;
  session.generate(prompt_, {8, Sampling{0.8f, 20, 0.9f}}, [&](std::string_view /*piece*/) {
    counts.push_back({gpu().queue().launched().graphs, gpu().queue().launched().single_kernels,
                      gpu().pool().allocations()});
  });
  ASSERT_GE(counts.size(), 8U);
  EXPECT_EQ(counts[7], (Counts{counts[2][0] + 5, counts[2][1], counts[2][2]}));
}

// That makes 196 for the 32 blocks of Llama 3 8B.
TEST_F(CudaModel, ATokenTakesSixKernelsForEachBlockAndFourMore) {
  const Model model = quantized("tiny_llama", Scheme::preset("w4a8"));
  Session(model, {forward_}).generate({{5}}, {1, Sampling()});
  EXPECT_EQ(gpu().queue().launched().single_kernels, 6 * model.spec().layers() + 4);
}

TEST_F(CudaModel, ALongRunStartsBeforeItsEndIsKnown) {
  Tensor total = Tensor::zeros(DType::kF32, {1}, &gpu());
  const Tensor one = tensor_of<float>({1}, {1}).on(&gpu());
  forward_->run_together([&] {
    for (int i = 0; i < 100; ++i) forward_->add(total, one, total);
    EXPECT_THAT(gpu().queue().launched().single_kernels,
                ::testing::AllOf(::testing::Gt(0), ::testing::Lt(50)));
  });
  EXPECT_EQ(total.on_host().data()[0], 100);
}

TEST_F(CudaModel, SmoothedLayersStillShareALaunch) {
  const Model plain = quantized("tiny_llama", Scheme::preset("w4a8"));
  runtime::ModelData smoothed = plain.data();
  for (const runtime::LayerSpec& layer : runtime::layers_of(plain.spec())) {
    if (layer.kind == runtime::LayerKind::kLinear)
      smoothed.parameters[layer.name + ".input_scales"] = random_tensor({layer.shape[1]}, 1);
  }
  Session(plain, {forward_}).feed(prompt_);
  const int64_t kernels = gpu().queue().launched().single_kernels;
  Session(Model(smoothed), {forward_}).feed(prompt_);
  EXPECT_EQ(gpu().queue().launched().single_kernels, 2 * kernels);
}

TEST_F(CudaModel, ACacheKeepsItsPositionsAsItGrows) {
  if (!takes_large_shapes()) GTEST_SKIP() << "needs a GPU";
  runtime::ModelData data = quantized("tiny_llama", Scheme::preset("w4a8")).data();
  data.info.spec.max_positions = 4096;
  const Model model(data);
  std::vector<int32_t> tokens(2100);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<int32_t>(i * i % 299);
  EXPECT_TRUE(
      Identical(Session(model, {.backend = forward_, .chunk = 300}).feed_all(tokens).on_host(),
                Session(model, {.backend = forward_, .chunk = 2100}).feed_all(tokens).on_host()));
}

TEST_F(CudaModel, SessionsShareWeightsAndThreadsShareTheBackend) {
  const Model model = quantized("tiny_llama", Scheme::preset("w4a8"));
  const Tensor& codes = model.data().parameters.at("model.embed_tokens.weight").packed()->codes();
  const Tensor mirror = gpu().mirror(codes);
  EXPECT_EQ(gpu().mirror(codes).address(), mirror.address());

  const auto generate = [&](uint64_t seed) {
    return Session(model, {forward_}).generate(prompt_, {4, Sampling{1}, seed}).tokens;
  };
  std::vector<int32_t> first;
  std::vector<int32_t> second;
  {
    const std::jthread other([&] { first = generate(1); });
    second = generate(2);
  }
  EXPECT_EQ(first, generate(1));
  EXPECT_EQ(second, generate(2));
}

TEST_F(CudaModel, RunningOutOfMemorySaysHowMuchWasNeeded) {
  EXPECT_THAT([&] { gpu().allocate(DType::kU8, {int64_t{1} << 40}); },
              FailsWith(ErrorCode::kOutOfMemory, "1048576 more"));
  const Tensor values = random_tensor({300, 1000}, 1);
  EXPECT_TRUE(Identical(values.on(&gpu()).on_host(), values));
  EXPECT_GE(gpu().peak_bytes(), values.byte_size());
}

TEST_F(CudaModel, TheHostCannotReadADevicesTensor) {
  const Tensor values = Tensor::zeros(DType::kF32, {2}, &gpu());
  EXPECT_THAT([&] { values.data(); }, FailsWith(ErrorCode::kInvalidArgument, "on_host()"));
  EXPECT_THAT([&] { values.bytes(); }, FailsWith(ErrorCode::kInvalidArgument, "on_host()"));
}

}  // namespace
}  // namespace ingot::cuda
