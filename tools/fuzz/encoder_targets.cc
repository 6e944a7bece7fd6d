// An encoder's folder, its manifest, and its tokenizer.

#include <algorithm>
#include <array>

#include "core/io/container.h"
#include "core/io/file.h"
#include "core/reference_backend.h"
#include "ptq/evaluate_encoder.h"
#include "runtime/encoder.h"
#include "runtime/model/encoder_files.h"
#include "runtime/model/encoder_tokenizer.h"
#include "runtime/model/hugging_face.h"
#include "runtime/model/model_file.h"
#include "tools/fuzz/targets.h"

namespace ingot::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEncoderSample =
    "<s> The Cafe\u0301's  [SEP]\r\n\u94C1\uFF11\U0001F600<mask> pig iron ";

Json json_in(const fs::path& path) { return Json::parse(read_file(path)); }

// With few tokens, so that most of what is left is settings.
std::vector<std::string> subword_seeds() {
  std::vector<std::string> seeds;
  for (const char* name :
       {"word_piece", "word_piece_cased", "unigram", "unigram_replace", "unigram.v2"}) {
    Json file = json_in(format("testdata/tokenizers/{}.json", name));
    Json& vocabulary = file["model"]["vocab"];
    if (vocabulary.is_array()) {
      vocabulary.get_ref<Json::array_t&>().resize(12);
    } else {
      vocabulary = {{"[UNK]", 1}, {"[CLS]", 2}, {"[SEP]", 3}, {"ca", 5}, {"##fe", 6}};
    }
    seeds.push_back(file.dump());
  }
  return seeds;
}

void run_subwords(std::string_view input) {
  const auto tokenizer = runtime::Tokenizer::from_json(input);
  const runtime::Framer framer(tokenizer);
  std::vector<int32_t> ids;
  for (const auto& [id, bytes] :
       framer.placed_tokens_of(kEncoderSample, /*parses_special=*/false)) {
    expect(bytes.begin < bytes.end && bytes.end <= kEncoderSample.size(),
           "a token lies in the text");
    ids.push_back(id);
  }
  expect(ids == framer.tokens_of({}, kEncoderSample), "places change no id");
  ids = framer.frame(ids, tokenizer.encode(kEncoderSample), 24).tokens;
  expect(ids.size() <= 24 &&
             std::ranges::all_of(ids, [&](int32_t id) { return id >= 0 && id < tokenizer.size(); }),
         "a pair keeps to its limit and the vocabulary");
  static_cast<void>(Json(tokenizer.decode(ids)).dump());  // Throws unless it is UTF-8.
}

constexpr std::array kFiles = {"config.json",
                               "modules.json",
                               "sentence_bert_config.json",
                               "config_sentence_transformers.json",
                               "tokenizer_config.json",
                               "1_Pooling/config.json",
                               "2_Dense/config.json",
                               "3_Dense/config.json"};

// One object holds a folder's JSON files, and the text of its vocab.txt.
std::vector<std::string> folder_seeds() {
  std::vector<std::string> seeds;
  for (const char* name : {"bert_embed", "bert_rerank", "distilbert_classify",
                           "modernbert_classify", "mpnet_embed", "qwen3_embed", "roberta_tag"}) {
    Json files = {{"vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\n"}};
    for (const char* file : kFiles) {
      if (const fs::path path = fs::path("testdata/encoders") / name / file; is_present(path))
        files[file] = json_in(path);
    }
    seeds.push_back(files.dump());
  }
  return seeds;
}

void run_folder(std::string_view input) {
  const Json files = parse_json_object(input);
  reading_json("the input", [&] {
    // Apart from the other targets' files, which are read with whatever lies beside them.
    const fs::path folder = file_holding("", "beside").parent_path() / "encoder";
    const auto write = [](const char* file, const std::string& bytes) {
      file_holding(bytes, format("encoder/{}", file).c_str());
    };
    for (const char* file : kFiles) {
      fs::create_directories((folder / file).parent_path());
      fs::remove(folder / file);
      if (files.contains(file)) write(file, files[file].dump());
    }
    write("vocab.txt", files.at("vocab.txt"));
    runtime::ModelSpec spec = runtime::spec_of_config(files.at("config.json"));
    runtime::read_encoder_files(folder, spec);
    expect(runtime::graph_of(spec).has_logits() != spec.encoder.has_value(),
           "a model has one kind of head");
    std::string tokenizer;
    runtime::settle_encoder_tokenizer(folder, {files.at("tokenizer_config.json")}, spec.family,
                                      tokenizer);
    if (!tokenizer.empty()) runtime::Tokenizer::from_json(tokenizer).encode(kEncoderSample);
  });
}

const Container& container_for(const std::string& family) {
  static const Container kBert =
      runtime::to_container(runtime::read_hugging_face_folder("testdata/encoders/bert_embed"));
  static const Container kRoberta =
      runtime::to_container(runtime::read_hugging_face_folder("testdata/encoders/roberta_tag"));
  return family == "bert" ? kBert : kRoberta;
}

std::vector<std::string> spec_seeds() {
  return {container_for("bert").manifest["spec"].dump(),
          container_for("roberta").manifest["spec"].dump()};
}

// The spec in a manifest. An encoder that opens must also run.
void run_spec(std::string_view input) {
  const runtime::Model model(reading_json("the input", [&] {
    const Json spec = parse_json_object(input);
    Container container = container_for(spec.at("family"));
    container.manifest["spec"] = spec;
    return runtime::from_container(std::move(container));
  }));
  const runtime::Encoder encoder(model, {std::make_shared<ReferenceBackend>()});
  const std::array<std::string_view, 1> texts = {"a"};
  expect(encoder.spec().task == runtime::Task::kTag ? encoder.tag(texts).spans.size() == 1
                                                    : encoder.embed(texts).values.rows() == 1,
         "each text has a result");
}

std::vector<std::string> example_seeds() {
  return {"text,label\n\"Tin, soft\",hot\nCafé,1.0\n",
          "sentence1;sentence2;score\na;b;0.5\nc;d;1\n",
          "A line.\r\nAnother.",
          R"({"anchor": "a", "positive": "b", "negative": "c"})",
          R"([{"text": "a", "labels": ["cold", 2]}, {"text": "b", "labels": []}])",
          R"({"tokens": ["An", " iron-clad", "", "é"], "tags": ["O", "B-METAL", "O", "b-tool"]})"};
}

// A file of examples. Whichever models take it must also score it.
void run_examples(std::string_view input) {
  static const std::vector<runtime::Encoder> kModels = [] {
    std::vector<runtime::Encoder> models;
    for (const std::string name :
         {"mpnet_embed", "bert_rerank", "distilbert_classify", "xlmr_classify", "roberta_tag"})
      models.emplace_back(runtime::Model::open("testdata/encoders/" + name),
                          runtime::EncoderOptions{std::make_shared<ReferenceBackend>()});
    return models;
  }();
  ptq::ExampleSet set;
  set.layout = ptq::read_examples(
      file_holding(input, input.size() % 3 == 0 ? "input.csv" : "input"), {},
      [&](ptq::Example&& example) { set.examples.push_back(std::move(example)); });
  expect(!set.examples.empty(), "a file has an example");
  for (const runtime::Encoder& model : kModels) {
    try {
      const std::span<const ptq::Example> few =
          std::span(set.examples).first(std::min<size_t>(set.examples.size(), 2));
      const std::optional<double> measure =
          ptq::evaluate_encoders({&model, 1}, nullptr, {model, 12, set}, few).front().measure;
      expect(std::abs(measure.value_or(0)) <= 1 + 1e-9, "a measure is within its range");
    } catch (const Error&) {
      continue;
    }
  }
}

}  // namespace

const Target kExamples = {example_seeds, run_examples};
const Target kSubwords = {subword_seeds, run_subwords};
const Target kEncoderFolder = {folder_seeds, run_folder};
const Target kEncoderSpec = {spec_seeds, run_spec};

}  // namespace ingot::fuzz
