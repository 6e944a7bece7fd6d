#include "runtime/model/graph.h"

#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/backend.h"
#include "runtime/model/hugging_face.h"
#include "runtime/model/spec_json.h"
#include "runtime/model/transformer.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;
using ::testing::ElementsAre;
using enum Program::Fusion;

ModelSpec spec_of(const std::string& name) {
  return read_hugging_face_folder("testdata/" + name).info.spec;
}

std::vector<Program::Fusion> fusions_of(const std::string& name, int segment) {
  const Program program(graph_of(spec_of(name)));
  std::vector<Program::Fusion> fusions;
  for (const Program::Step& step : program.routines.at(segment).steps) {
    if (step.first > 0) fusions.push_back(step.fusion);
  }
  return fusions;
}

TEST(Program, ALlamaBlockIsFiveFusedSteps) {
  EXPECT_THAT(fusions_of("tiny_llama", 1),
              ElementsAre(kNormAndLinear, kRotateAndAttend, kLinearAndAdd));
  EXPECT_THAT(fusions_of("tiny_llama", 2), ElementsAre(kNormAndLinear, kActivateLinearAndAdd));
}

TEST(Program, AFactorOnABranchKeepsItsProductApartFromTheSum) {
  EXPECT_THAT(fusions_of("tiny_granite", 2),
              ElementsAre(kNormAndLinear, kNone, kNone, kNone, kNone));
}

TEST(Program, AllBlocksShareTheirBuffers) {
  ModelSpec deep = spec_of("tiny_qwen3");
  const Program shallow(graph_of(deep));
  deep.blocks.resize(40, deep.blocks.front());
  EXPECT_EQ(Program(graph_of(deep)).buffer_widths, shallow.buffer_widths);
}

// Calibration stops inside steps, and so runs their nodes one by one.
TEST(Program, StoppingAtEachGroupGivesTheBitsOfOnePass) {
  const std::vector<int32_t> tokens = {5, 200, 17, 3, 99, 140, 8};
  const std::vector<int64_t> lengths = {std::ssize(tokens)};
  const auto backend = cpu::make_backend({2});
  for (const std::string& name : tiny_models()) {
    ModelData model = read_hugging_face_folder("testdata/" + name);
    const Scheme scheme = Scheme::preset("w4a8");
    for (const LayerSpec& layer : layers_of(model.info.spec)) {
      if (layer.kind != LayerKind::kLinear) continue;
      Weight& weight = model.parameters.at(layer.weight_name);
      weight = PackedMatrix::quantize(*weight.dense(), scheme.linear.weights, backend->threads());
      model.activations[layer.name].inputs = scheme.linear.inputs;
    }
    const Transformer transformer(model);
    Workspace workspace;
    const Streams streams = transformer.embed(*backend, tokens, lengths, workspace);
    Tensor input;
    for (const LinearGroup& group : transformer.graph().linear_groups()) {
      input = transformer.input_of(*backend, group, streams, lengths, workspace).clone();
      if (group.ends_branch) transformer.finish_branch(*backend, group, workspace);
    }
    KvCache cache = transformer.make_cache(lengths.front());
    EXPECT_TRUE(Identical(transformer.states(*backend, {{{&cache, tokens}}}, workspace), input))
        << name;
  }
}

TEST(Graph, GroupsTheLayersThatReadOneValue) {
  const std::vector<LinearGroup> groups = graph_of(spec_of("tiny_granite")).linear_groups();
  const BlockNames names(0);
  ASSERT_EQ(groups.size(), 9U);
  EXPECT_THAT(groups[0].names, ElementsAre(names.query, names.key, names.value));
  EXPECT_FALSE(groups[0].ends_branch);
  EXPECT_THAT(groups[1].names, ElementsAre(names.attention_output));
  EXPECT_TRUE(groups[1].ends_branch);
  EXPECT_THAT(groups[8].names, ElementsAre(kHeadName));
}

TEST(SpecJson, TakesTheLowestVersionThatHoldsTheSpec) {
  for (const std::string& name : tiny_models()) {
    Json json;
    const bool is_flat = name.starts_with("tiny_llama") || name == "tiny_qwen2" ||
                         name == "tiny_qwen3" || name == "tiny_gpt2" || name == "tiny_mistral";
    EXPECT_EQ(write_spec(spec_of(name), json), is_flat ? 1 : 2) << name;
    EXPECT_EQ(json.contains("blocks"), !is_flat) << name;
    EXPECT_EQ(read_spec(Json::parse(json.dump())), spec_of(name)) << name;
  }
}

TEST(Spec, RefusesBlocksThatHaveNoGraph) {
  const auto refuses = [](const std::function<void(BlockSpec&)>& change, const char* cause) {
    ModelSpec spec = spec_of("tiny_llama");
    change(spec.blocks.back());
    EXPECT_THAT([&] { graph_of(spec); }, FailsWith(ErrorCode::kInvalidArgument, cause));
  };
  refuses([](BlockSpec& block) { block.push_back(block.back()); }, "two mixers of one kind");
  refuses([](BlockSpec& block) { block.erase(block.begin()); }, "no attention");
  refuses([](BlockSpec& block) { block.front().factor = NAN; }, "factor cannot be nan");
}

}  // namespace
}  // namespace ingot::runtime
