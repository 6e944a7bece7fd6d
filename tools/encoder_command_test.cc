// `embed`, `classify` and `rerank`, and the other verbs on an encoder.

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "core/io/safetensors.h"
#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Gt;
using ::testing::Pointwise;
using Floats = std::vector<float>;

class EncoderCommand : public Command {
 protected:
  EncoderCommand() {
    std::string lines;
    for (const std::string& text : golden("bert_embed")["texts"].get<Arguments>())
      lines += text + "\n";
    write_file(work_ / "texts.txt", lines);
  }

  static std::string model(const std::string& name) {
    return fs::absolute("testdata/encoders/" + name);
  }
  static Json golden(const std::string& name) {
    return parse_json_object(read_file(model(name) + "/golden.json"));
  }

  static Floats flat(const Json& rows) {
    Floats values;
    for (const Json& row : rows) values.insert(values.end(), row.begin(), row.end());
    return values;
  }
  static auto matches(const Json& rows) { return Pointwise(FloatNear(2e-5f), flat(rows)); }

  // The least, over the texts.
  double cosine_to_float(const std::string& file, const std::string& name) {
    const Json ours = json({"embed", file, "--file", "texts.txt"})["embeddings"];
    const auto dot = [](const Floats& a, const Floats& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    double least = 1;
    for (size_t i = 0; const Floats& theirs : golden(name)["outputs"].get<std::vector<Floats>>()) {
      const Floats own = ours.at(i++);
      least = std::min(least, dot(own, theirs) / std::sqrt(dot(own, own) * dot(theirs, theirs)));
    }
    return least;
  }

  Arguments embed_ = {"embed", model("bert_embed"), "--file", "texts.txt"};
};

TEST_F(EncoderCommand, EmbedsEachLineAndSaysWhatWasCut) {
  const Json result = json(embed_);
  EXPECT_THAT(flat(result["embeddings"]), matches(golden("bert_embed")["outputs"]));
  EXPECT_THAT(result["cut_tokens"].get<std::vector<int>>(), ElementsAre(0, 0, 0, 0, Gt(0)));
  EXPECT_THAT(flat(json(embed_ + Arguments{"--prompt-name", "query"})["embeddings"]),
              matches(golden("bert_embed")["queries"]));

  const Outcome printed = run(embed_);
  EXPECT_THAT(printed.errors, HasSubstr("were cut: 1 of 5. The first is number 5"));
  std::istringstream numbers(printed.output);
  EXPECT_EQ(Floats(std::istream_iterator<float>(numbers), {}), flat(result["embeddings"]));

  json(embed_ + Arguments{"-o", "out.safetensors"});
  const Tensor stored = read_safetensors(work_ / "out.safetensors").tensors.at("embeddings");
  EXPECT_THAT(stored.shape(), ElementsAre(5, 20));
  EXPECT_TRUE(std::ranges::equal(stored.values(), flat(result["embeddings"])));
  expect_refusal(embed_ + Arguments{"-o", "texts.txt"}, 1, "would replace the input");
}

TEST_F(EncoderCommand, ReadsAFileAsPeopleSaveIt) {
  const Json clean =
      json({"embed", model("qwen3_embed"), "--text", "a b", "--text", "café"})["embeddings"];
  const Arguments embed = {"embed", model("qwen3_embed"), "--file", "saved.txt"};
  for (const char* saved : {"\xEF\xBB\xBF"
                            "a b\r\ncafé\r\n\r\n",
                            "a b\ncafé"}) {
    write_file(work_ / "saved.txt", saved);
    EXPECT_EQ(json(embed)["embeddings"], clean);
  }
  for (const auto& [saved, cause] :
       {std::pair("a b\ncaf\xE9\n", "saved.txt, line 2"), {"a\rb\r", "CR"}, {"\n", "is empty"}}) {
    write_file(work_ / "saved.txt", saved);
    expect_refusal(embed, 1, cause);
  }
}

TEST_F(EncoderCommand, ClassifiesTextsPairsAndSpans) {
  const Json result = json({"classify", model("modernbert_classify"), "--file", "texts.txt"});
  EXPECT_THAT(flat(result["all_scores"]), matches(golden("modernbert_classify")["outputs"]));
  const Floats first = result["all_scores"][0];
  EXPECT_EQ(result["labels"][0],
            result["all_labels"][std::ranges::max_element(first) - first.begin()]);
  EXPECT_EQ(result["scores"][0].get<float>(), std::ranges::max(first));

  const Json expected = golden("xlmr_classify");
  write_file(work_ / "seconds.txt", expected["texts"][0].get<std::string>());
  const Arguments pairs = {"classify", model("xlmr_classify"), "--pairs", "seconds.txt"};
  EXPECT_THAT(
      flat(json(pairs + Arguments{"--text", expected["query"].get<std::string>()})["all_scores"]),
      matches(expected["pairs"][0]));
  expect_refusal(pairs + Arguments{"--file", "texts.txt"}, 1, "5 texts cannot be paired with 1");

  const Json tagged = json({"classify", model("roberta_tag"), "--text", "é é é é é é"});
  ASSERT_FALSE(tagged["spans"][0].empty());
  for (const Json& span : tagged["spans"][0]) {
    // Places count characters, and every other one of these has two bytes.
    const int characters = span["end"].get<int>() - span["start"].get<int>();
    EXPECT_EQ(span["text"].get<std::string>().size(), characters + (characters + 1) / 2);
  }
}

TEST_F(EncoderCommand, Reranks) {
  const Json expected = golden("bert_rerank");
  const Json result =
      json({"rerank", model("bert_rerank"), "--query", expected["query"].get<std::string>(),
            "--file", "texts.txt", "--top", "2"});
  Floats scores = result["scores"];
  EXPECT_THAT(scores, matches(expected["outputs"]));
  Floats listed;
  for (const size_t i : result["order"]) listed.push_back(scores.at(i));
  std::ranges::sort(scores, std::greater());
  EXPECT_THAT(listed, ElementsAre(scores[0], scores[1]));
}

TEST_F(EncoderCommand, QuantizesToEightBitsWithNoData) {
  for (const char* name : {"bert_embed", "mpnet_embed", "qwen3_embed"}) {
    EXPECT_EQ(json({"quantize", model(name), "-o", "out.ingot"})["scheme"], "w8a8");
    EXPECT_GT(cosine_to_float("out.ingot", name), 0.99) << name;
    const Arguments embed = {"embed", "out.ingot", "--file", "texts.txt"};
    EXPECT_EQ(json(embed)["embeddings"],
              json(embed + Arguments{"--isa", "portable", "--threads", "3"})["embeddings"]);
  }
  EXPECT_EQ(json({"inspect", "out.ingot", "--verify"})["encoder"]["pooling"], "last");
}

TEST_F(EncoderCommand, CalibratesOnLinesOfText) {
  for (const char* scheme : {"w4a8", "int8_sq", "int4_awq"}) {
    const Json made = json({"quantize", model("mpnet_embed"), "-o", "out.ingot", "--scheme", scheme,
                            "--data", "data.txt"});
    EXPECT_EQ(made["calibration_windows"], 30);
    EXPECT_GT(cosine_to_float("out.ingot", "mpnet_embed"), 0.97) << scheme;
  }
  json({"quantize", model("modernbert_classify"), "-o", "out.ingot", "--method", "gptq", "--data",
        "data.txt"});
  EXPECT_THAT(flat(json({"classify", "out.ingot", "--file", "texts.txt"})["all_scores"]),
              Pointwise(FloatNear(0.03f), flat(golden("modernbert_classify")["outputs"])));
}

TEST_F(EncoderCommand, OtherVerbsSayWhatToDo) {
  const std::string encoder = model("bert_embed");
  for (const Arguments& arguments : std::vector<Arguments>{{"generate", encoder, "--prompt", "a"},
                                                           {"chat", encoder},

                                                           {"bench", "model", encoder},
                                                           {"classify", encoder, "--text", "a"}})
    expect_refusal(arguments, 1, "use `embed`");
  expect_refusal({"embed", llama_, "--text", "a"}, 1, "use `generate`");
  expect_refusal({"export", encoder, "-o", "out", "--format", "compressed-tensors"}, 1,
                 "only as GGUF");
  const Arguments quantize = {"quantize", encoder, "-o", "out.ingot"};
  expect_refusal(quantize + Arguments{"--prompts", "a"}, 1,
                 "--prompts is not supported for an encoder");
  expect_refusal(quantize + Arguments{"--kv-cache", "int8"}, 1, "no KV cache");
  EXPECT_FALSE(fs::exists(work_ / "out.ingot"));
}

}  // namespace
}  // namespace ingot::testing
