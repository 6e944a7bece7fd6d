#include <algorithm>
#include <iostream>
#include <optional>
#include <ranges>

#include "core/io/text_file.h"
#include "core/stopwatch.h"
#include "tools/cli/commands.h"
#include "tools/cli/generating.h"
#include "tools/cli/inputs.h"
#include "tools/cli/token_ids.h"

namespace ingot::cli {
namespace {

// One pass over the weights serves a token of each. Texts do not depend on their company.
constexpr size_t kPromptsAtOnce = 16;

using Tokens = std::vector<int32_t>;

// From a prompt as the user gives it to its tokens.
class Prompter {
 public:
  Prompter(const runtime::Session& session, const GenerateFlags& generating,
           const PromptFlags& flags)
      : model_(session.model()),
        most_tokens_(session.most_to_encode()),
        system_(generating.system) {
    const ptq::TemplateChoice& chat = generating.chat;
    if (flags.is_user_turn || flags.messages_file)
      chat_ = chat_format_for(model_.tokenizer(), chat);
    require(chat_ || (!chat.format && !chat.date && chat.variables.empty()),
            "--chat-format, --template-var and --date need --chat or --messages");
  }

  Tokens of_text(const std::string& text) const {
    if (!chat_) return model_.tokenizer().encode_prompt(text, most_tokens_);
    runtime::Conversation conversation;
    if (system_) conversation.messages.push_back({runtime::Role::kSystem, *system_});
    conversation.messages.push_back({runtime::Role::kUser, text});
    return whole(chat_->prompt(conversation, most_tokens_));
  }

  Tokens of_messages(const std::string& path) const {
    return whole(read_chat_prompt(path, chat_.value(), most_tokens_));
  }

  runtime::GenerateOptions with_end_of_answer(runtime::GenerateOptions options) const {
    if (const auto end = chat_ ? chat_->end_of_answer() : std::nullopt)
      options.stop_tokens.push_back(*end);
    return options;
  }

 private:
  static Tokens whole(const runtime::ChatPrompt& prompt) {
    prompt.check_is_whole();
    return prompt.ids;
  }

  const runtime::Model& model_;
  int64_t most_tokens_;
  std::optional<std::string> system_;
  std::optional<runtime::ChatFormat> chat_;
};

void note_textless_tokens(const runtime::Generation& result, const runtime::Model& model) {
  if (result.textless_tokens == 0) return;
  std::cerr << format(
      "\n{} of the tokens have no text: the embedding has {} rows, and the tokenizer only {} "
      "tokens. Were tokens added to it in training, and not saved?\n",
      result.textless_tokens, model.spec().vocabulary, model.tokenizer().size());
}

Report generate_one(Generating& setup, const Tokens& prompt,
                    const runtime::GenerateOptions& options, bool is_quiet) {
  runtime::Session& session = setup.session();
  const runtime::Generation result = session.generate(prompt, options, setup.printer());
  if (!is_quiet && result.stop_reason == runtime::StopReason::kContextFull)
    std::cerr << "\nThe context is full, at " << session.length() << " tokens.\n";
  note_textless_tokens(result, session.model());
  return {{{"text", result.text},
           {"tokens", result.tokens},
           {"prompt_tokens", prompt},
           {"stop_reason", name_of(result.stop_reason)},
           {"guessed_tokens", result.guessed_tokens},
           {"right_guesses", result.right_guesses}},
          (session.model().has_tokenizer() ? "" : token_ids_text(result.tokens)) + "\n"};
}

// Each line gives what it gives as --prompt. All are checked before any is run.
Report generate_each_line(Generating& setup, const std::string& path, const Prompter& prompter,
                          const runtime::GenerateOptions& options) {
  Report report;
  std::vector<Tokens> prompts;
  const std::string file = read_text_file(path);
  for (int64_t number = 0; const auto& range : std::views::split(file, '\n')) {
    const std::string line(range.begin(), range.end());
    ++number;
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    with_subject(format("{}, line {}", path, number),
                 [&] { setup.session().check(prompts.emplace_back(prompter.of_text(line))); });
    report.json["prompts"].push_back(line);
  }
  require(!prompts.empty(), "{} is empty: it holds no prompt", path);

  // A draft model's session serves one text at a time.
  const size_t at_once = options.speculation.draft != nullptr ? 1 : kPromptsAtOnce;
  for (size_t first = 0; first < prompts.size(); first += at_once) {
    std::vector<runtime::Session> sessions;
    sessions.reserve(at_once);
    std::vector<runtime::Request> requests;
    for (size_t i = first; i < std::min(first + at_once, prompts.size()); ++i)
      requests.push_back({&sessions.emplace_back(setup.session().fork()), prompts[i], options});
    for (const runtime::Generation& result : runtime::Session::generate_together(requests)) {
      setup.printer()(result.text + "\n");
      note_textless_tokens(result, setup.session().model());
      report.json["text"].push_back(result.text);
      report.json["tokens"].push_back(result.tokens);
      report.json["stop_reason"].push_back(name_of(result.stop_reason));
    }
  }
  return report;
}

}  // namespace

Report run_generate(const CommonFlags& common, const GenerateFlags& flags,
                    const PromptFlags& prompt) {
  Generating setup(common, flags);
  const Mesh& mesh = setup.mesh();
  if (mesh.replicas->rank() != 0) return {};
  if (mesh.replicas->size() > 1) {
    std::cerr << format(
        "One text is work for one copy of the model, so {} of the {} ranks are idle. "
        "--pipeline-parallel and --tensor-parallel split it among more.\n",
        mesh.all->size() - mesh.own_replica->size(), mesh.all->size());
  }
  const Prompter prompter(setup.session(), flags, prompt);
  const runtime::GenerateOptions options = prompter.with_end_of_answer(setup.options());
  Tokens tokens = prompt.tokens;
  if (prompt.text) tokens = prompter.of_text(*prompt.text);
  if (prompt.messages_file) tokens = prompter.of_messages(*prompt.messages_file);
  const Stopwatch watch;
  Report report = prompt.prompts_file
                      ? generate_each_line(setup, *prompt.prompts_file, prompter, options)
                      : generate_one(setup, tokens, options, common.json);
  report.json["seconds"] = watch.seconds();
  return report;
}

}  // namespace ingot::cli
