// Formats, log-probabilities, adapters and `serve`.

#include "core/io/safetensors.h"
#include "core/tensor_testing.h"
#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

class Answers : public Command {
 protected:
  Tensor logits_of(const Arguments& model) {
    json(Arguments{"eval"} + model +
         Arguments{"--data", "data.txt", "--context", "32", "--save-logits", "l.safetensors"});
    return read_safetensors(work_ / "l.safetensors").tensors.at("logits").clone();
  }

  std::string chat_ = fs::absolute("testdata/tiny_chat.ingot");
};

TEST_F(Answers, FitASchemaOrSayThatTheyAreCutShort) {
  write_file(work_ / "s.json",
             "\xEF\xBB\xBF{\"properties\": {\"hot\": {\"type\": \"boolean\"}},\r\n\"required\": "
             "[\"hot\"]}");
  const Arguments generate = {"generate",   chat_,      "--chat", "--prompt",
                              "Is it hot?", "--schema", "s.json"};
  const Json whole = json(generate + Arguments{"--logprobs", "2"});
  EXPECT_TRUE(parse_json_object(whole["text"].get<std::string>()).at("hot").is_boolean());
  EXPECT_EQ(whole["cut_short"], false);
  EXPECT_EQ(whole["logprobs"].size(), whole["tokens"].size());
  EXPECT_EQ(whole["logprobs"][0]["top"].size(), 2U);
  EXPECT_EQ(json(generate + Arguments{"--max-tokens", "3"})["cut_short"], true);
  const Outcome cut = run(generate + Arguments{"--max-tokens", "3"});
  EXPECT_EQ(cut.status, 1);
  EXPECT_THAT(cut.errors, HasSubstr("cut short, by max_tokens"));
  EXPECT_THAT(json({"generate", chat_, "--prompts-file", "data.txt", "--choice", "hot", "--choice",
                    "cold"})["text"]
                  .get<std::vector<std::string>>(),
              ::testing::Each(::testing::AnyOf("hot", "cold")));
  write_file(work_ / "s.json", R"({"contains": {}})");
  expect_refusal(generate, 1, "the keyword 'contains' cannot be enforced");
}

TEST_F(Answers, ComeFromAnAdapterWithTheBitsOfItsTraining) {
  json({"quantize", llama_, "-o", "base.ingot", "--method", "rtn"});
  const Arguments qat =
      qat_ + Arguments{"--train", "adapter", "--data", "data.txt", "--loss", "ce", "--steps", "8"};
  expect_refusal(qat, 1, "needs --start");
  const Json result =
      json(qat + Arguments{"--start", "base.ingot", "--lora-rank", "2", "--checkpoint", "run"});
  EXPECT_LT(result["comparison"]["qat"]["perplexity"], result["comparison"]["start"]["perplexity"]);
  EXPECT_LT(fs::file_size(work_ / "out.ingot"), fs::file_size(work_ / "base.ingot") / 2);
  const Tensor shipped = logits_of({"base.ingot", "--adapter", "out.ingot"});
  EXPECT_TRUE(Near(shipped, logits_of({"run"}), 0, 0));
  EXPECT_FALSE(Near(shipped, logits_of({"base.ingot"}), 0, 1e-3));

  json({"convert", "run", "-o", "again.ingot"});
  EXPECT_EQ(contents("again.ingot"), contents("out.ingot"));
  expect_refusal({"export", "run", "-o", "m.gguf"}, 1, "trained an adapter");
  expect_refusal({"generate", llama_, "--prompt", "a", "--adapter", "out.ingot"}, 1,
                 "trained over another file");
}

TEST_F(Answers, RefuseThePartsOfAPeftAdapterThatOnlyAMergeHas) {
  expect_refusal({"generate", llama_, "--prompt", "a", "--adapter",
                  fs::absolute("testdata/checkpoints/peft_patterns")},
                 1, "input_layernorm cannot be applied at run time");
}

TEST_F(Answers, AreServedUntilASignalComes) {
  expect_refusal({"serve", chat_, "--host", "0.0.0.0"}, 1, "needs a key");
  const pid_t server = start({"serve", chat_, "--port", "0"});
  wait_for_message("Serving tiny_chat at http://127.0.0.1:");
  kill(server, SIGTERM);
  const Outcome outcome = finish(server);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.errors, HasSubstr("8 places of 8192 tokens"));
}

}  // namespace
}  // namespace ingot::testing
