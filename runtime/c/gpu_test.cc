#include <string>

#include "runtime/c/testing.h"
#include "runtime/cuda/testing.h"

namespace ingot::api {
namespace {

using namespace ingot::testing;

class CudaCApi : public CudaTest {
 protected:
  static ingot_model_options on(const char* device) {
    ingot_model_options options = on_threads(2);
    options.device = device;
    return options;
  }

  static std::string greedy_text(Session& session, const std::string& prompt) {
    ingot_generate_options greedy = sampled(4);
    greedy.temperature = 0;
    return session.generate(prompt, {}, greedy).text;
  }
};

TEST_F(CudaCApi, GeneratesWhatTheCpuDoes) {
  Session on_gpu(Model(kChatModel, on("cuda")));
  Session on_cpu(Model(kChatModel, on("cpu")));
  const std::string text = greedy_text(on_gpu, "The");
  EXPECT_FALSE(text.empty());
  EXPECT_EQ(text, greedy_text(on_cpu, "The"));
  on_gpu.step(7);
  on_cpu.step(7);
  EXPECT_NE(on_gpu.logits(), on_cpu.logits()) << "the two devices round differently";
}

TEST_F(CudaCApi, ASavedConversationGoesOnToTheSameBits) {
  const Model model(kChatModel, on("cuda"));
  Session first(model);
  first.prefill({5, 9, 200});
  Session second(model);
  second.restore(first.save());
  first.step(7);
  second.step(7);
  EXPECT_EQ(first.logits(), second.logits());
}

TEST_F(CudaCApi, TheCpusOptionsAreRefused) {
  ingot_model_options options = on("cuda");
  options.isa = "avx2";
  ingot_model* model = nullptr;
  EXPECT_THAT(ingot_model_open(kChatModel, &options, &model), Fails(INGOT_INVALID_ARGUMENT, "isa"));
  EXPECT_EQ(model, nullptr);
}

}  // namespace
}  // namespace ingot::api
