#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

std::string stored(const std::string& name) { return fs::absolute("testdata/checkpoints/" + name); }

TEST_F(Command, AConvertedModelWithoutATokenizerWorksOnIds) {
  const Outcome converted = run({"convert", stored("executorch/checkpoint.pth"), "-o", "m.ingot"});
  EXPECT_EQ(converted.status, 0);
  EXPECT_THAT(converted.errors, HasSubstr("works on token ids"));
  EXPECT_EQ(json({"inspect", "m.ingot", "--verify"})["scheme"], "8da4w");

  const Arguments ids = {"--tokens", "1, 2 3", "--max-tokens", "2"};
  const Json tokens = json(Arguments{"generate", "m.ingot"} + ids)["tokens"];
  ASSERT_EQ(tokens.size(), 2U);
  EXPECT_EQ(run(Arguments{"generate", stored("executorch")} + ids).output,
            tokens[0].dump() + " " + tokens[1].dump() + "\n");
  write_file(work_ / "ids.txt",
             "\xEF\xBB\xBF"
             "1 2\r\n3 4\r\n");
  EXPECT_EQ(json({"eval", "m.ingot", "--data", "ids.txt", "--ids"})["predictions"], 3);

  expect_refusal({"generate", "m.ingot", "--prompt", "text"}, 1, "no tokenizer.json");
  expect_refusal({"generate", "m.ingot", "--tokens", "1 x"}, 2, "'x' is no token id");
  expect_refusal({"generate", "m.ingot", "--tokens", "48"}, 1, "outside the vocabulary");
  expect_refusal({"generate", "m.ingot", "--tokens", "1", "--prompt", "a"}, 2, "--tokens");
  expect_refusal({"eval", "m.ingot", "--data", "data.txt", "--ids"}, 1, "'Bar' is no token id");
}

TEST_F(Command, EveryVerbTakesAGgufFile) {
  json({"quantize", llama_, "-o", "own.ingot", "--scheme", "w4a8", "--method", "rtn"});
  json({"export", "own.ingot", "-o", "m.gguf"});
  EXPECT_EQ(json({"inspect", "m.gguf"})["scheme"], "gguf");
  EXPECT_THAT(run({"convert", "m.gguf", "-o", "back.ingot"}).errors, HasSubstr("keep their codes"));
  for (const char* model : {"m.gguf", "back.ingot"}) {
    EXPECT_EQ(json({"tokenize", model, "--file", "data.txt"}),
              json({"tokenize", "own.ingot", "--file", "data.txt"}));
    EXPECT_EQ(json({"eval", model, "--data", "data.txt"})["perplexity"].get<double>(),
              json({"eval", "own.ingot", "--data", "data.txt"})["perplexity"].get<double>());
    json({"qat", llama_, "-o", "trained.gguf", "--start", model, "--steps", "2"});
    expect_refusal({"qat", gpt2_, "-o", "x", "--start", model}, 1, "made from another model");
  }
  json({"export", "m.gguf", "-o", "folder"});
  json({"export", llama_, "-o", "float.gguf"});
  json({"quantize", "float.gguf", "-o", "again.ingot", "--scheme", "w4a8", "--method", "rtn"});
  expect_refusal({"qat", llama_, "-o", "x", "--start", "float.gguf"}, 1, "not a quantized model");
}

TEST_F(Command, ConvertAddsATokenizer) {
  fs::copy(gpt2_, work_ / "bare");
  fs::remove(work_ / "bare/tokenizer.json");
  // An .ingot file may have any name, and lie beside what it came from.
  for (int i = 0; i < 2; ++i) json({"convert", "bare", "-o", "bare/own.bin"});
  for (const char* source : {"bare", "bare/own.bin"}) {
    json({"convert", source, "-o", "m.ingot", "--tokenizer", llama_ + "/tokenizer.json"});
    EXPECT_EQ(json({"tokenize", "m.ingot", "--file", "data.txt"}),
              json({"tokenize", llama_, "--file", "data.txt"}));
  }
  expect_refusal({"convert", "bare", "-o", "m.ingot", "--tokenizer", "data.txt"}, 1, "data.txt: ");
}

TEST_F(Command, ConvertNeedsToBeToldOfQat) {
  const Arguments trained = {"convert", stored("torchtune_qat/trained.pt"), "-o", "ours.ingot"};
  EXPECT_THAT(run(trained).errors, HasSubstr("Its weights are float"));
  expect_refusal(trained + Arguments{"--scheme", "8da4w-qat"}, 2, "--group-size");
  json(trained + Arguments{"--scheme", "8da4w-qat", "--group-size", "32"});
  json({"convert", stored("torchtune_qat/model-8da4w.pt"), "-o", "theirs.ingot"});
  EXPECT_TRUE(contents("ours.ingot") == contents("theirs.ingot"));
}

TEST_F(Command, OtherVerbsTakeAFloatPyTorchCheckpoint) {
  const Arguments rounding = {"-o", "m.ingot", "--method", "rtn"};
  json(Arguments{"quantize", stored("meta_slices/consolidated.00.pth")} + rounding);
  EXPECT_EQ(json({"inspect", "m.ingot"})["scheme"], "w4a8");
  expect_refusal(Arguments{"quantize", stored("compressed_fp8")} + rounding, 1,
                 "quantized already");
}

TEST_F(Command, EveryVerbMergesAnAdapter) {
  const std::string adapter = stored("peft_patterns");
  json({"convert", adapter, "-o", "merged.ingot"});
  const auto tokens = [&](const std::string& model) {
    return json({"generate", model, "--prompt", "The fire", "--max-tokens", "8"})["tokens"];
  };
  EXPECT_EQ(tokens(adapter), tokens("merged.ingot"));
  EXPECT_NE(tokens(adapter), tokens(llama_));
  EXPECT_EQ(json({"inspect", "merged.ingot"})["special_tokens"]["eos_token"], "<|endoftext|>");
  json({"quantize", adapter, "-o", "first.ingot", "--method", "rtn"});
  json({"quantize", "merged.ingot", "-o", "second.ingot", "--method", "rtn"});
  EXPECT_EQ(tokens("first.ingot"), tokens("second.ingot"));
  EXPECT_EQ(json({"tokenize", adapter, "--file", "data.txt"}),
            json({"tokenize", llama_, "--file", "data.txt"}));
}

TEST_F(Command, ConvertNeverReplacesItsInputs) {
  const std::string checkpoint = read_file(stored("executorch/checkpoint.pth"));
  write_file(work_ / "model.pt", checkpoint);
  write_file(work_ / "params.json", read_file(stored("executorch/params.json")));
  for (const char* source : {".", "model.pt"}) {
    for (const char* output : {"model.pt", "params.json"})
      expect_refusal({"convert", source, "-o", output}, 1, "would replace the input");
  }
  write_file(work_ / "model.pt", checkpoint.substr(0, checkpoint.size() / 2));
  expect_refusal({"convert", "model.pt", "-o", "m.ingot"}, 1,
                 "model.pt: the zip file is cut short");
  EXPECT_FALSE(fs::exists(work_ / "m.ingot"));
}

}  // namespace
}  // namespace ingot::testing
