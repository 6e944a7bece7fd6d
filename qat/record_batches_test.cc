#include "ptq/data/dataset.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/autograd/training_backend.h"
#include "core/io/file.h"
#include "core/io/json.h"
#include "core/testing.h"
#include "ptq/data/pinned_template.h"
#include "qat/record_batches.h"

namespace ingot::qat {
namespace {

using ptq::DataEncoding;

using namespace ingot::testing;
using ::testing::HasSubstr;

runtime::Tokenizer tokenizer_named(const std::string& name) {
  return runtime::Tokenizer::from_json(read_file("testdata/tokenizers/" + name + ".json"));
}

// The answer of each is its number in brackets.
std::string numbered_records(int count) {
  std::string lines;
  for (int i = 0; i < count; ++i) {
    lines +=
        Json{{"prompt", std::string(1 + i % 17, '?')}, {"completion", format("({})", i)}}.dump();
    lines += "\n";
  }
  return lines;
}

class Data : public ::testing::Test {
 protected:
  Dataset load(const std::string& contents, int64_t length = 64, int64_t held_out = 0,
               const std::string& name = "data.jsonl") {
    write_file(folder_ / name, contents);
    return {folder_ / name, encoding_, {length, held_out, folder_}};
  }

  // What the loss covers.
  std::string answers(std::vector<int32_t> targets) const {
    std::erase(targets, kIgnoredTarget);
    return encoding_.tokenizer.decode(targets);
  }

  std::vector<int32_t> ids(const std::string& text) const {
    return encoding_.tokenizer.encode(text, {.post_process = false});
  }

  std::filesystem::path folder_ = scratch_folder();
  DataEncoding encoding_ = {tokenizer_named("smollm2"), 643, 640};
};

TEST_F(Data, EveryWindowBeginsWithTheTokenizersOpening) {
  encoding_ = {tokenizer_named("gemma3"), 640, 2};
  std::string text;
  for (int i = 0; i < 100; ++i) text += format("{} bars, ", i);
  for (const auto& [contents, name] :
       {std::pair(text, "data.txt"), {Json{{"text", text}}.dump(), "data.jsonl"}}) {
    const Dataset data = load(contents, 16, 0, name);
    ASSERT_GT(data.pieces(), 10);
    for (int64_t i = 0; i < data.pieces(); ++i) {
      const runtime::ChatTokens window = data.read(data.piece(i));
      EXPECT_EQ(window.ids.front(), encoding_.tokenizer.opening().front());
      EXPECT_EQ(std::ranges::count(window.ids, window.ids.front()), 1);
      EXPECT_FALSE(window.is_answer.front());
    }
  }
}

TEST_F(Data, TheLossCoversOnlyAnswersAndTheirEndTokens) {
  const std::map<std::string, std::string> answers_of = {
      {R"({"text": "a b", "messages": null, "id": 7})", " b<|endoftext|>"},
      {R"({"text": "a b<|endoftext|>"})", " b<|endoftext|>"},
      {R"({"prompt": "Say", "completion": " it"})", " it<|endoftext|>"},
      {R"({"prompt": "Say", "completion": ""})", "<|endoftext|>"},
      {R"({"prompt": "x", "messages": [{"role": "user", "content": "x"},)"
       R"({"role": "assistant", "content": "y"}, {"role": "user", "content": "z"},)"
       R"({"role": "assistant", "content": "w"}]})",
       "y<|im_end|>w<|im_end|>"}};
  for (const auto& [record, expected] : answers_of) {
    const Dataset data = load(record);
    const Batch batch = packed_batches(data, {.sequences = 1, .seed = 0})(0);
    EXPECT_EQ(answers(batch.targets), expected);
    for (int64_t i = 0; i + 1 < batch.length; ++i)
      EXPECT_THAT(batch.targets[i], ::testing::AnyOf(kIgnoredTarget, batch.inputs[i + 1]));
  }
}

TEST_F(Data, ARecordHasOneStartTokenAndOneEndToken) {
  encoding_ = {tokenizer_named("llama3"), 643, 642};
  const Dataset data = load(R"({"text": "a"})"
                            "\n"
                            R"({"text": "<|begin_of_text|>a"})"
                            "\n"
                            R"({"prompt": "<|begin_of_text|>", "completion": "<|eot_id|>"})");
  for (const int64_t i : {0, 1, 2}) {
    const std::vector<int32_t> tokens = data.read(data.piece(i)).ids;
    EXPECT_EQ(tokens.front(), 641);
    EXPECT_EQ(std::ranges::count_if(tokens, [](int32_t id) { return id >= 641; }), 2);
  }
}

TEST_F(Data, APromptThatTheUserLaidOutHasTheIdsThatItIsServedWith) {
  const std::string prompt = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n";
  for (const char* completion : {"Yes", "Yes<|im_end|>", "Yes<|im_end|>\n"}) {
    const Dataset data = load(Json{{"prompt", prompt}, {"completion", completion}}.dump());
    EXPECT_EQ(data.read(data.piece(0)).ids, ids(prompt + "Yes<|im_end|>")) << completion;
    EXPECT_THAT(data.summary().chat.value().settings.stop_tokens, ::testing::ElementsAre(642));
  }
  EXPECT_FALSE(load(numbered_records(1)).summary().chat);
}

TEST_F(Data, TheTaughtTemplateKeepsTheClockAndTheVariablesOfTraining) {
  encoding_.tokenizer = encoding_.tokenizer.with_chat(
      {"  {{ strftime_now('%-d %b %Y') }} {{ mood }} {{ loud }} "
       "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"});
  encoding_.time = int64_t{40} * 24 * 3600;
  encoding_.variables_json = R"({"mood": [null, "a \"null\" }} \u00e9"]})";
  const Dataset data = load(
      R"({"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}],)"
      R"( "chat_template_kwargs": {"loud": false}})",
      128);
  const std::string prompt = "  10 Feb 1970 [None, 'a \"null\" }} é'] False Q<|im_end|>";
  EXPECT_EQ(encoding_.tokenizer.decode(data.read(data.piece(0)).ids), prompt + "A<|im_end|>");

  runtime::ChatSettings taught = data.summary().chat.value().settings;
  const auto served = [&](std::string_view variables) {
    const runtime::ChatFormat format(encoding_.tokenizer.with_chat(taught), "", "", variables);
    return encoding_.tokenizer.decode(format.prompt({{{runtime::Role::kUser, "Q"}}}).ids);
  };
  EXPECT_EQ(served(""), prompt);
  EXPECT_THAT(served(R"({"loud": true})"), HasSubstr("] True Q"));
  ptq::pin_clock(0, taught);
  EXPECT_EQ(served(""), prompt);
}

TEST_F(Data, EachVariableThatAllRecordsShareIsKeptAndEveryDirectiveOfTheClock) {
  encoding_.time = 86'400 * 365 + 3'600;
  encoding_.tokenizer = encoding_.tokenizer.with_chat(
      {.chat_template = "{{ strftime_now('%R %x|%u|%-d|100%%d') }} {{ mood }} {{ who }} {{ tools }}"
                        "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"});
  const auto record = [](int who) {
    return Json{{"instruction", "Q"},
                {"output", "A"},
                {"chat_template_kwargs", {{"mood", "calm"}, {"who", who}}}}
               .dump() +
           "\n";
  };
  const runtime::ChatFormat served(encoding_.tokenizer.with_chat(
      load(record(1) + record(2), 200).summary().chat.value().settings));
  EXPECT_EQ(encoding_.tokenizer.decode(served.prompt({{{runtime::Role::kUser, "Q"}}}).ids),
            "01:00 01/01/71|5|1|100%d calm  NoneQ<|im_end|>");

  encoding_.variables_json = R"({"tools": [{"name": "f"}]})";
  EXPECT_THAT([&] { load(record(1)); }, FailsWith(ErrorCode::kInvalidArgument, "each record"));
}

TEST_F(Data, AnAnswerEndsAtTheFirstOfSeveralEndTokens) {
  const Dataset data = load(R"({"prompt": "Say", "completion": " it<|im_end|>\n<|endoftext|>"})");
  EXPECT_EQ(answers(packed_batches(data, {.sequences = 1, .seed = 0})(0).targets), " it<|im_end|>");
}

TEST_F(Data, ALongRecordCanStayWholeOrBeRefused) {
  write_file(
      folder_ / "data",
      numbered_records(3) + Json{{"prompt", std::string(90, '7')}, {"completion", "x"}}.dump());
  Dataset::Options options = {.length = 16, .longest_record = 91, .keeps_records_whole = true};
  const Dataset data(folder_ / "data", encoding_, options);
  EXPECT_EQ(data.piece(3).size, 92);
  EXPECT_EQ(data.as_test_set().questions.count, 4);
  options.longest_record = 90;
  EXPECT_THAT([&] { Dataset(folder_ / "data", encoding_, options); },
              FailsWith(ErrorCode::kInvalidArgument, "line 4: it has 92 tokens"));
}

TEST_F(Data, EachPassPacksEveryTrainingRecordOnceAndNoHeldOutOne) {
  // Everything twice, so that a copy of a held-out record could leak.
  const Dataset data = load(numbered_records(300) + numbered_records(300), 64, 200);
  std::map<std::string, int> expected;
  for (int i = 0; i < 300; ++i) expected[format("({})<|endoftext|>", i)] = 2;
  const ptq::Passages held_out = data.held_out().passages;
  EXPECT_GT(held_out.count, 5);
  for (int64_t i = 0; i < held_out.count; ++i)
    EXPECT_EQ(expected.erase(answers(batch_of({{held_out.at(i)}}).targets)), 1U);

  const PackingOptions options = {.sequences = 2, .seed = 3, .epochs = 2};
  const BatchSource batches = packed_batches(data, options);
  const int64_t steps = count_batches(data, options);
  std::vector<std::string> seen;
  for (int64_t step = 0; step < steps; ++step) {
    const Batch batch = batches(step);
    EXPECT_LE(without_padding(batch).at(0).inputs.size(), 128U);
    for (auto first = batch.targets.begin(); first != batch.targets.end(); first += batch.length)
      seen.push_back(answers({first, first + batch.length}));
  }
  EXPECT_TRUE(batches(steps).inputs.empty());
  ASSERT_EQ(seen.size(), 4 * expected.size());
  for (const size_t pass : {0, 1}) {
    std::map<std::string, int> counts;
    for (size_t i = 0; i < seen.size() / 2; ++i) ++counts[seen[pass * seen.size() / 2 + i]];
    EXPECT_EQ(counts, expected);
  }
}

TEST_F(Data, ABatchFollowsFromTheSeedAndTheStep) {
  const Dataset data = load(numbered_records(40));
  const BatchSource batches = packed_batches(data, {.sequences = 3, .seed = 5});
  std::set<std::vector<int32_t>> distinct;
  for (const int64_t step : {0, 1, 2, 3, 40, 41, 2, 2}) {
    const Batch batch = batches(step);
    const Batch fresh = packed_batches(data, {.sequences = 3, .seed = 5})(step);
    EXPECT_EQ(batch.inputs, fresh.inputs);
    EXPECT_EQ(batch.targets, fresh.targets);
    distinct.insert(batch.inputs);
  }
  EXPECT_EQ(distinct.size(), 6U);
  EXPECT_NE(batches(0).inputs, packed_batches(data, {.sequences = 3, .seed = 6})(0).inputs);
}

TEST_F(Data, ALongRecordTrainsEachAnswerOnceAndNoSequenceIsAllPrompt) {
  std::string words;
  for (int i = 0; i < 30; ++i) words += format(" {}", i);
  for (const int64_t length : {2, 3, 16, 33}) {
    const Dataset data =
        load(Json{{"prompt", words + words}, {"completion", words}}.dump(), length, 1000);
    EXPECT_EQ(data.summary().cut_records, 1);
    std::vector<int32_t> trained;
    const BatchSource batches = packed_batches(data, {.sequences = 1, .seed = 0});
    for (int64_t step = 0; step < data.pieces(); ++step) {
      std::vector<int32_t> targets = batches(step).targets;
      EXPECT_GE(std::erase(targets, kIgnoredTarget) + 1, length / 2U) << "too little context";
      EXPECT_FALSE(targets.empty());
      trained.insert(trained.end(), targets.begin(), targets.end());
    }
    EXPECT_THAT(trained, ::testing::UnorderedElementsAreArray(ids(words + "<|endoftext|>")));
  }
}

TEST_F(Data, ACompletionGetsNoSpaceOfItsOwnFromASentencePieceTokenizer) {
  for (const char* name : {"llama2", "mistral"}) {
    encoding_.tokenizer = tokenizer_named(name);
    const Dataset data = load(Json{{"prompt", "1+1="}, {"completion", "2"}}.dump());
    std::vector<int32_t> targets = packed_batches(data, {.sequences = 1, .seed = 0})(0).targets;
    std::erase(targets, kIgnoredTarget);
    EXPECT_EQ(targets.front(), ids("1+1=2").back());
  }
}

TEST_F(Data, ATextRecordOfAnySizeIsSplitAndFillsEveryStep) {
  for (int size = 1; size < 100; ++size) {
    const Dataset data = load(Json{{"text", std::string(size, '7')}}.dump(), 32, 1000);
    const BatchSource batches = packed_batches(data, {.sequences = 1, .seed = 0});
    for (int64_t step = 0; step < 5; ++step) EXPECT_NE(answers(batches(step).targets), "") << size;
  }
}

TEST_F(Data, APlainTextIsTokenizedAsAWholeAndItsEndIsHeldOut) {
  encoding_ = {tokenizer_named("llama3"), 643, 642};
  std::string text;
  std::string from_windows = "\xEF\xBB\xBF";
  // Lines of an odd size, so that some block of the file ends between CR and LF.
  for (int i = 0; i < 66000; ++i) {
    text += format("é  t {:03}\n", i % 1000);
    from_windows += format("é  t {:03}\r\n", i % 1000);
  }
  const std::vector<int32_t> whole = encoding_.tokenizer.encode(text);
  const Dataset data = load(from_windows, 50, 100, "data.txt");
  ASSERT_EQ(data.summary().tokens, std::ssize(whole));
  EXPECT_TRUE(data.read({0, std::ssize(whole)}).ids == whole);
  EXPECT_EQ(data.summary().fingerprint, load(text, 9, 0, "data.txt").summary().fingerprint);
  ASSERT_EQ(data.held_out().passages.count, 2);
  std::vector<int32_t> ending(whole.end() - 50, whole.end());
  ending.front() = whole.front();  // The tokenizer's opening.
  EXPECT_EQ(data.held_out().passages.at(1).tokens, ending);
  const Dataset::Piece last = data.piece(data.pieces() - 1);
  EXPECT_EQ(last.first + last.size, std::ssize(whole) - 100);

  EXPECT_THAT([&] { load(text + "ok\ncaf\xE9\n", 50, 0, "data.txt"); },
              FailsWith(ErrorCode::kCorrupt, "data.txt, line 66002"));
}

TEST_F(Data, TheFingerprintFollowsTokensAndAnswersButNotHowTheFileWasSaved) {
  const auto fingerprint = [&](const std::string& contents, int64_t length = 64) {
    return load(contents, length).summary().fingerprint;
  };
  const std::string first = R"({"prompt": "1", "completion": "23"})";
  const std::string second = R"({"text": "four"})";
  const uint64_t clean = fingerprint(first + "\n" + second + "\n");
  EXPECT_EQ(clean, fingerprint("\xEF\xBB\xBF" + first + "\r\n\r\n \t\r\n" + second, 2));
  EXPECT_NE(clean, fingerprint(second + "\n" + first));
  EXPECT_NE(clean, fingerprint(R"({"prompt": "12", "completion": "3"})"
                               "\n" +
                               second));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
}

TEST_F(Data, ABadRecordIsNamedByFileAndLine) {
  encoding_.vocabulary = 642;
  const std::map<std::string, std::string> causes = {
      {R"({"text": "<|im_end|>"})", "outside the model's vocabulary"},
      {R"({"messages": [{"role": "user", "content": "a"}]})", "no assistant turn"},
      {R"({"messages": [{"role": "assistant", "content": "a"}], "documents": [{"text": "b"}]})",
       "no place for the documents"}};
  for (const auto& [record, cause] : causes) {
    EXPECT_THAT([&] { load(numbered_records(1) + "\r\n" + record); },
                ::testing::ThrowsMessage<Error>(
                    ::testing::AllOf(HasSubstr("data.jsonl, line 3"), HasSubstr(cause))));
  }
  EXPECT_THAT([&] { load("\n{\"text\": \"\"}"); },
              FailsWith(ErrorCode::kInvalidArgument, "is empty"));
}

}  // namespace
}  // namespace ingot::qat
