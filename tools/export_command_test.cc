#include "runtime/interchange/export/test_readers.h"
#include "runtime/interchange/export/testing.h"
#include "runtime/model/model_file.h"
#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

const std::string kUp = "model.layers.1.mlp.up_proj.weight";

TEST_F(Command, BothExportsHoldTheValuesThatTrainingGave) {
  json(qat_ + Arguments{"--data", "data.txt", "--steps", "3", "--checkpoint", "run"});
  const runtime::ModelData trained = runtime::read_model_file(work_ / "out.ingot");
  const auto scales = trained.parameters.at(kUp).packed()->scales().values<F16>();
  EXPECT_TRUE(std::ranges::any_of(scales, [](F16 scale) { return scale < 0; }));
  EXPECT_TRUE(std::ranges::any_of(scales, [](F16 scale) { return scale > 0; }));

  const Json report = json({"export", "out.ingot", "--format", "gguf", "-o", "a.gguf"});
  EXPECT_EQ(report["bytes"], contents("a.gguf").size());
  EXPECT_EQ(report["notes"], Json::array());
  EXPECT_EQ(GgufReader(work_ / "a.gguf").tensors.at("blk.1.ffn_up.weight").values,
            values_of(trained, kUp));
  json({"export", "run", "--format", "GGUF", "-o", "b.gguf"});
  EXPECT_TRUE(contents("a.gguf") == contents("b.gguf"));

  const Outcome outcome = run({"export", "run", "--format", "compressed-tensors", "-o", "folder/"});
  EXPECT_THAT(outcome.output, HasSubstr("Activations will differ"));
  EXPECT_EQ(CompressedTensorsReader(work_ / "folder").values(kUp), values_of(trained, kUp));
}

TEST_F(Command, ACompressedTensorsExportIsReadBackTheSame) {
  for (const char* scheme : {"w4a8", "int4", "int8dq", "fp8"}) {
    json({"quantize", llama_, "--scheme", scheme, "--method", "rtn", "--data", "data.txt", "-o",
          "in.ingot"});
    json({"export", "in.ingot", "--format", "compressed-tensors", "-o", "folder"});
    json({"convert", "folder", "-o", "back.ingot"});
    const runtime::ModelData model = runtime::read_model_file(work_ / "in.ingot");
    const runtime::ModelData back = runtime::read_model_file(work_ / "back.ingot");
    for (const auto& [name, weight] : model.parameters)
      EXPECT_TRUE(values_of(back, name) == values_of(model, name)) << scheme << " " << name;
  }
}

TEST_F(Command, ExportRefusesBeforeItWrites) {
  json({"quantize", llama_, "--scheme", "8da4w", "-o", "in.ingot"});
  const Arguments gguf = {"export", "in.ingot", "--format", "gguf", "-o"};
  expect_refusal(gguf + Arguments{"out.gguf"}, 1, "the nearest that it holds is --scheme w4a8");
  EXPECT_FALSE(fs::exists(work_ / "out.gguf"));
  expect_refusal(gguf + Arguments{"in.ingot"}, 1, "would replace the input");
  expect_refusal({"export", "in.ingot", "-o", "out.bin"}, 1, "--format");
  expect_refusal({"export", "in.ingot", "--format", "onnx", "-o", "out"}, 2, "onnx");
  expect_refusal({"export", "in.ingot", "--format", "compressed-tensors", "-o", "."}, 1,
                 "neither empty nor an earlier export");
  json({"export", llama_, "--format", "compressed-tensors", "-o", "folder"});
  expect_refusal({"export", "folder", "--format", "compressed-tensors", "-o", "folder"}, 1,
                 "would replace the input");
}

TEST_F(Command, AFoldersOnlyGgufIsNotReplaced) {
  fs::create_directory(work_ / "folder");
  json({"export", llama_, "-o", "folder/model.gguf"});
  expect_refusal({"export", "folder", "-o", "folder/model.gguf"}, 1, "would replace the input");
}

TEST_F(Command, AFailedExportLeavesNothing) {
  file_size_limit_ = 10'000;
  for (const char* format_name : {"gguf", "compressed-tensors"})
    expect_refusal({"export", llama_, "--format", format_name, "-o", "out"}, 1, "File too large");
  EXPECT_EQ(std::distance(fs::directory_iterator(work_), {}), 1);
}

}  // namespace
}  // namespace ingot::testing
