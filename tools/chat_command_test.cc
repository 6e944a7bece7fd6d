// `chat`, through a pipe and on a terminal; and the command's help.

#include <pty.h>

#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

using namespace std::chrono_literals;

class ChatCommand : public Command {
 protected:
  Outcome with_input(const std::string& lines, const Arguments& arguments) {
    write_file(root_ / "input", lines);
    in_child_ = [this] { dup2(open((root_ / "input").c_str(), O_RDONLY), STDIN_FILENO); };
    return run(arguments);
  }

  Arguments chat_ = {"chat", fs::absolute("testdata/tiny_chat.ingot"), "--max-tokens", "8",
                     "--json"};
};

TEST_F(ChatCommand, ABadLineLosesNothing) {
  const Json clean = parse_json_object(with_input("Hello\nAnd then?\n", chat_).output);
  const Outcome outcome =
      with_input("Hello\ncaf\xE9\n" + std::string(20'000'000, 'a') + "\nAnd then?\n", chat_);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("2 of the 4 lines got no answer"));
  const Json result = parse_json_object(outcome.output);
  EXPECT_EQ(result["answers"][0], clean["answers"][0]);
  EXPECT_THAT(result["answers"][1]["error"].get<std::string>(), HasSubstr("UTF-8"));
  EXPECT_THAT(result["answers"][2]["error"].get<std::string>(),
              HasSubstr("more than the context takes"));
  EXPECT_EQ(result["answers"][3], clean["answers"][1]);
  EXPECT_EQ(result["tokens"], clean["tokens"]);
}

TEST_F(ChatCommand, CtrlCStopsAnAnswerAndTheChatGoesOn) {
  // This model never stops by itself.
  fs::create_directory(work_ / "m");
  for (const fs::path& file : fs::directory_iterator(llama_))
    write_file(work_ / "m" / file.filename(), read_file(file));
  Json config = parse_json_object(contents("m/config.json"));
  config["max_position_embeddings"] = 1'000'000;
  write_file(work_ / "m/config.json", config.dump());
  write_file(work_ / "m/generation_config.json", R"({"eos_token_id": 0, "suppress_tokens": [0]})");
  std::array<int, 2> input = {};
  ASSERT_EQ(pipe2(input.data(), O_CLOEXEC), 0);
  in_child_ = [&] { dup2(input[0], STDIN_FILENO); };
  write_file(root_ / "output", "");
  const pid_t child = start({"chat", "m", "--chat-format", "plain", "--max-tokens", "900000"});
  ASSERT_EQ(write(input[1], "Hello\n", 6), 6);
  for (int i = 0; i < 3000 && fs::is_empty(root_ / "output"); ++i)
    std::this_thread::sleep_for(10ms);
  kill(child, SIGINT);
  wait_for_message("Stopped");
  ASSERT_EQ(write(input[1], "\xFF\n", 2), 2);
  wait_for_message("left out");
  kill(child, SIGTERM);
  const Outcome outcome = finish(child);
  EXPECT_THAT(outcome.errors,
              AllOf(HasSubstr("Stopped"), HasSubstr("left out"), HasSubstr("ingot: interrupted")));
  EXPECT_EQ(outcome.status, 1);
  for (const int end : input) close(end);
}

TEST_F(ChatCommand, ATerminalHasEditingAndAHistory) {
  const Json typed = parse_json_object(with_input("Héllo there\nHéllo there\n", chat_).output);
  int keyboard = 0;
  int terminal = 0;
  winsize size = {24, 80};
  ASSERT_EQ(openpty(&keyboard, &terminal, nullptr, nullptr, &size), 0);
  in_child_ = [&] {
    setenv("TERM", "dumb", 1);
    for (const int stream : {STDIN_FILENO, STDERR_FILENO}) dup2(terminal, stream);
  };
  const pid_t child = start(chat_);
  close(terminal);
  const auto wait_for = [&](std::string_view text) {
    std::string shown;
    for (char letter = 0; !shown.ends_with(text) && read(keyboard, &letter, 1) == 1;)
      shown += letter;
    std::this_thread::sleep_for(
        100ms);  // The editor takes the terminal over just after its prompt.
  };
  const auto type = [&](std::string_view keys) {
    wait_for("> ");
    EXPECT_EQ(write(keyboard, keys.data(), keys.size()), std::ssize(keys));
  };
  type("discarded");
  wait_for("discarded");
  kill(child, SIGINT);
  type("there\x01Héllo \n");  // Ctrl-A goes to the start.
  type("\x1B[A\n");           // The up arrow.
  type("\x04");
  const Outcome outcome = finish(child);
  close(keyboard);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(parse_json_object(outcome.output), typed);
}

using Help = Command;

TEST_F(Help, TheVersionAndEachVerbsFlagsAreAtHand) {
  EXPECT_THAT(run({"--version"}).output, ::testing::MatchesRegex("ingot [0-9]+ .*"));
  EXPECT_EQ(run({"help"}).output, run({"--help"}).output);
  for (const Arguments& verb : {Arguments{"qat"}, {"bench", "model"}}) {
    const Outcome outcome = run(Arguments{"help"} + verb);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.output, run(verb + Arguments{"--help"}).output);
  }
  expect_refusal({"help", "train"}, 2, "there is no verb 'train'");
}

TEST_F(Help, AMistypedLocalNameNeverGoesToTheHub) {
  write_file(work_ / "smol.ingot", "");
  expect_refusal({"inspect", "smol"}, 1, "did you mean smol.ingot?");
  for (const char* name : {"./x", "x.ingot", "runs/x.pt", "x.GGUF"})
    expect_refusal({"inspect", name}, 1, format("cannot read {}: No such file", name));
  expect_refusal({"inspect", "other"}, 1, "there is no file or folder other");
}

TEST_F(Help, InspectLeadsWithWhatAFileIsAndHowItWasMade) {
  const fs::path snapshot = root_ / "hub/models--some--llama/snapshots" / std::string(40, 'c');
  fs::create_directories(snapshot);
  for (const fs::path& file : fs::directory_iterator(llama_))
    write_file(snapshot / file.filename(), read_file(file));
  const std::string id = "some/llama@" + std::string(40, 'c');
  std::string records;
  for (int i = 0; i < 12; ++i)
    records += format("{{\"prompt\": \"Bar {}\", \"completion\": \" is tin\"}}\n", i);
  write_file(work_ / "r.jsonl", records);
  const Json trained = json({"qat", id, "-o", "o.ingot", "--data", "r.jsonl", "--loss", "ce",
                             "--steps", "3", "--eval-data", "r.jsonl"});
  EXPECT_EQ(trained["comparison"]["qat"]["bytes"], fs::file_size(work_ / "o.ingot"));

  const std::string text = run({"inspect", "o.ingot"}).output;
  const std::string summary = text.substr(0, text.find("weights x inputs"));
  EXPECT_THAT(summary, ::testing::StartsWith("llama, w4a8, "));
  EXPECT_THAT(summary, HasSubstr("Made from " + id));
  EXPECT_THAT(summary, HasSubstr(json({"inspect", llama_})["identity"].get<std::string>()));
  EXPECT_THAT(summary,
              HasSubstr("fine-tuned with QAT for 3 steps, training all weights, on 12 records"));
}

}  // namespace
}  // namespace ingot::testing
