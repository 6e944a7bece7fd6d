// The command's flags and JSON keys as they were released. Add to these lists, and never take from
// them: users' scripts rely on every entry.

#include <iterator>

#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

using ReleasedCommand = Command;

Arguments words_of(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

TEST_F(ReleasedCommand, KeepsItsFlags) {
  const std::string splits = " --pipeline-parallel --tensor-parallel";
  const std::string recipe =
      " -o --output --scheme --group-size --recipe --method --kv-cache --calib-size --data --seed"
      " --report";
  const std::string writing =
      " --max-tokens --temperature --top-k --top-p --min-p --repetition-penalty --stop --context"
      " --lookup --draft --seed --dtype --adapter";
  const std::map<std::string, std::string> flags = {
      {"qat",
       "--start --train --lora-rank --quantize-after --chat-format --own-text --loss --eval-tokens"
       " --steps --minutes --batch --context --accumulate --learning-rate --lr --scale-lr --code-lr"
       " --memory-budget"
       " --recompute --precision --eval-every --log --checkpoint --checkpoint-every --resume"
       " --epochs --eval-data --new-data --text-column --template-var" +
           recipe},
      {"quantize",
       "--weights --activations --observer --text-column --memory-budget --stats --save-stats"
       " --prompts --references --max-tokens --chat-format --template-var" +
           recipe + splits},
      {"convert",
       "-o --output --config --tokenizer --scheme --group-size --quantized-head --float-head "
       "--spinquant --adapter-for"},
      {"generate",
       "--prompt --tokens --chat --system --messages --prompts-file --chat-format --template-var"
       " --schema --regex --grammar --choice --tool-choice --logprobs" +
           writing + splits},
      {"serve",
       "--host --port --api-key-file --allow-origin --name --adapter --places --queue --context"
       " --chat-format --date --template-var"},
      {"chat", "--system --chat-format --date --template-var --when-full" + writing},
      {"eval",
       "--data --ids --reference --context --max-tokens --chunk --dtype --save-logits --answers "
       "--adapter --max-answer-tokens --text-column --chat-format --template-var" +
           splits},
      {"embed", "--file --text --max-tokens --special-tokens --prompt --prompt-name -o --output"},
      {"classify", "--file --text --max-tokens --special-tokens --pairs"},
      {"rerank", "--file --text --max-tokens --special-tokens --query --top"},
      {"tokenize", "--file --messages --chat-format --template-var"},
      {"inspect", "--verify"},
      {"export", "--format -o --output --target"},
      {"bench model",
       "--prefill --decode --depth --conversations --repeats --peer --peer-settings --limits"
       " --profile --dtype"},
      {"bench linear", "--scheme --group-size --shape --cold --seed"},
  };
  for (const auto& [verb, own] : flags) {
    const std::string help = run(words_of(verb + " --help")).output;
    for (const std::string& flag : words_of(own + " --json --threads --isa --device")) {
      EXPECT_THAT(help, ::testing::ContainsRegex("\n *(-[-a-z]+, *)?" + flag + "[ ,\n]")) << verb;
    }
  }
}

// Each key is a JSON pointer, and a letter before it gives its type.
void expect_keys(const Json& result, const std::string& keys) {
  for (const std::string& key : words_of(keys)) {
    const Json::json_pointer pointer(key.substr(1));
    ASSERT_TRUE(result.contains(pointer)) << key << " in " << result;
    EXPECT_EQ(result[pointer].type_name()[0], key[0]) << key << " in " << result;
  }
}

TEST_F(ReleasedCommand, KeepsTheJsonKeysOfEncoders) {
  const auto encode = [&](const char* model, const std::string& verb) {
    return json(words_of(verb) +
                Arguments{fs::absolute("testdata/encoders") / model, "--file", "data.txt"});
  };
  expect_keys(encode("bert_embed", "embed"), "n/embeddings/0/0 n/cut_tokens/0");
  expect_keys(encode("xlmr_classify", "classify"),
              "s/labels/0 n/scores/0 s/all_labels/0 n/all_scores/0/0");
  expect_keys(
      encode("roberta_tag", "classify"),
      "s/spans/0/0/label s/spans/0/0/text n/spans/0/0/start n/spans/0/0/end n/spans/0/0/score");
  expect_keys(encode("bert_rerank", "rerank --query why"), "n/scores/0 n/order/0");
}

TEST_F(ReleasedCommand, KeepsItsJsonKeys) {
  const std::string written = " s/output n/bytes n/seconds n/peak_memory_bytes";
  expect_keys(json(qat_ + words_of("--data data.txt --steps 2 --log log.jsonl --checkpoint run")),
              "s/scheme s/method n/steps n/learning_rate n/tokens_per_s n/final_loss"
              " b/worse_than_start n/comparison/float/perplexity n/comparison/rtn/kl"
              " n/comparison/qat/kl n/comparison/qat/perplexity n/comparison/qat/bytes" +
                  written);
  expect_keys(log_lines().back(),
              "n/step n/tokens n/seconds n/loss n/learning_rate n/gradient_norm n/validation_loss");
  expect_keys(json(words_of("convert run -o out.ingot")), written);
  expect_keys(json(Arguments{"quantize", llama_} + words_of("-o out.ingot --data data.txt")),
              "s/scheme s/method" + written);
  expect_keys(
      json(words_of("generate out.ingot --prompt Bar --max-tokens 2 --logprobs 1")),
      "s/text a/tokens s/stop_reason s/reasoning a/tool_calls b/cut_short n/logprobs/0/token"
      " s/logprobs/0/text n/logprobs/0/logprob n/logprobs/0/top/0/logprob");
  expect_keys(json(words_of("eval out.ingot --data data.txt --reference run")),
              "n/predictions n/perplexity n/reference_perplexity n/kl n/top1_agreement");
  expect_keys(json(words_of("tokenize out.ingot --file data.txt")), "a/tokens");
  expect_keys(json(words_of("inspect out.ingot")),
              "s/family s/scheme s/recipe n/bytes s/layers/0/name a/layers/0/shape"
              " s/layers/0/scheme n/layers/0/bytes");
  expect_keys(json(words_of("export out.ingot --format compressed-tensors -o exported")),
              "n/bytes a/notes");
  expect_keys(json(words_of("bench model out.ingot --prefill 8 --decode 2")),
              "n/prefill_tokens_per_s n/decode_tokens_per_s");
  expect_keys(json(words_of("bench linear --shape 1,32,32")), "n/microseconds");

  write_file(work_ / "records.jsonl", R"({"prompt": "Bar", "completion": " none"})");
  expect_keys(
      json(qat_ + words_of("--data records.jsonl --eval-data records.jsonl --loss ce --epochs 1")),
      "n/records n/answer_tokens n/exact_match n/comparison/qat/answer_loss"
      " n/comparison/qat/ended n/comparison/qat/general_kl");
  expect_keys(json(words_of("eval out.ingot --data records.jsonl --answers")),
              "n/exact_match n/ended a/answers");

  program_ = {"/bin/sh", "-c", R"(echo Hello | tools/ingot "$@")", "sh"};
  expect_keys(json({"chat", fs::absolute("testdata/tiny_chat.ingot"), "--max-tokens", "2"}),
              "s/answers/0/text s/answers/0/stop_reason a/tokens");
}

}  // namespace
}  // namespace ingot::testing
