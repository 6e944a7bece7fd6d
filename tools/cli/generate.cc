#include <algorithm>
#include <iostream>
#include <optional>
#include <ranges>

#include "core/io/text_file.h"
#include "core/stopwatch.h"
#include "ptq/data/reader.h"
#include "runtime/queries/query.h"
#include "tools/cli/commands.h"
#include "tools/cli/generating.h"
#include "tools/cli/report_text.h"
#include "tools/cli/token_ids.h"

namespace ingot::cli {
namespace {

// One pass over the weights serves a token of each. Texts do not depend on their company.
constexpr size_t kPromptsAtOnce = 16;

runtime::AnswerFormat format_of(const AnswerFlags& flags) {
  runtime::AnswerFormat format = {.regex = flags.regex};
  if (flags.schema_file) format.schema = read_settings_file(*flags.schema_file);
  if (flags.grammar_file) format.grammar = read_settings_file(*flags.grammar_file);
  if (!flags.choices.empty()) format.choices = flags.choices;
  return format;
}

// From a prompt as the user gives it to a query.
class Asker {
 public:
  Asker(Generating& setup, const GenerateFlags& generating, const PromptFlags& flags,
        const AnswerFlags& answer, runtime::AnswerFormat format)
      : session_(setup.session()),
        guide_(runtime::guide_for(session_.model())),
        is_user_turn_(flags.is_user_turn),
        system_(generating.system),
        query_{.options = setup.options(),
               .format = std::move(format),
               .tools = runtime::ToolChoice::named(answer.tool_choice.value_or("auto")),
               .chat_format = generating.chat.format.value_or(""),
               .date = generating.chat.date.value_or(""),
               .variables_json = generating.chat.variables_json()} {
    query_.options.logprobs = answer.logprobs;
    const ptq::TemplateChoice& chat = generating.chat;
    require(flags.is_user_turn || flags.messages_file ||
                (!chat.format && !chat.date && chat.variables.empty()),
            "--chat-format, --template-var and --date need --chat or --messages");
  }

  runtime::PreparedQuery of(decltype(runtime::Query::prompt) prompt) const {
    runtime::Query query = query_;
    query.prompt = std::move(prompt);
    return {session_.model(), std::move(query), guide_.get(), session_.capacity()};
  }

  runtime::PreparedQuery of_text(const std::string& text) const {
    if (!is_user_turn_) return of(text);
    runtime::Conversation conversation;
    if (system_) conversation.messages.push_back({runtime::Role::kSystem, *system_});
    conversation.messages.push_back({runtime::Role::kUser, text});
    return of(conversation);
  }

  runtime::PreparedQuery of_messages(const std::string& path) const {
    const std::string json = read_settings_file(path);
    return with_subject(path, [&] { return of(ptq::parse_conversation(json)); });
  }

 private:
  const runtime::Session& session_;
  std::shared_ptr<const runtime::Guide> guide_;
  bool is_user_turn_;
  std::optional<std::string> system_;
  runtime::Query query_;
};

void note_textless_tokens(const runtime::Generation& result, const runtime::Model& model) {
  if (result.textless_tokens == 0) return;
  std::cerr << format(
      "\n{} of the tokens have no text: the embedding has {} rows, and the tokenizer only {} "
      "tokens. Were tokens added to it in training, and not saved?\n",
      result.textless_tokens, model.spec().vocabulary, model.tokenizer().size());
}

Json json_of(const std::vector<runtime::Logprobs>& all, const runtime::Model& model) {
  const auto entry_of = [&](const runtime::TokenLogprob& each) {
    Json entry = {{"token", each.token}, {"logprob", each.logprob}};
    if (model.has_tokenizer()) entry["text"] = model.tokenizer().bytes_of(each.token);
    return entry;
  };
  Json list = Json::array();
  for (const runtime::Logprobs& logprobs : all) {
    Json& top = list.emplace_back(entry_of(logprobs.chosen))["top"] = Json::array();
    std::ranges::transform(logprobs.top, std::back_inserter(top), entry_of);
  }
  return list;
}

// The keys that one prompt has, and that a file of them has a list for.
Json json_of(const runtime::Answer& answer, const runtime::PreparedQuery& query) {
  const runtime::Generation& result = answer.generation;
  Json json = {{"text", answer.text.content},
               {"reasoning", answer.text.reasoning},
               {"tokens", result.tokens},
               {"stop_reason", name_of(result.stop_reason)},
               {"cut_short", answer.is_cut_short}};
  if (query.options().logprobs) json["logprobs"] = json_of(result.logprobs, query.model());
  return json;
}

// Without JSON to say so, a script would take the text for one that fits.
std::string failure_of(const runtime::Answer& answer, const runtime::PreparedQuery& query) {
  if (!answer.is_cut_short || !query.options().constraint) return {};
  return format("the answer was cut short, by {}", name_of(answer.generation.stop_reason));
}

Report generate_one(Generating& setup, runtime::PreparedQuery query, bool is_quiet) {
  runtime::Session& session = setup.session();
  auto show = [&, print = setup.printer(),
               is_reasoning = false](const runtime::AnswerText& text) mutable {
    if (!is_quiet) std::cerr << printable(text.reasoning);
    is_reasoning = is_reasoning || !text.reasoning.empty();
    if (!is_quiet && !text.content.empty() && std::exchange(is_reasoning, false))
      std::cerr << "\n\n";
    print(text.content);
  };
  runtime::AnswerText rest;
  const runtime::Answer answer =
      query.finish(session.generate(query.prompt(), query.options(),
                                    [&](std::string_view piece) { show(query.read(piece)); }),
                   rest);
  show(rest);
  const runtime::Generation& result = answer.generation;
  if (!is_quiet && result.stop_reason == runtime::StopReason::kContextFull)
    std::cerr << "\nThe context is full, at " << session.length() << " tokens.\n";
  note_textless_tokens(result, session.model());
  Report report = {json_of(answer, query),
                   session.model().has_tokenizer() ? "" : token_ids_text(result.tokens),
                   is_quiet ? "" : failure_of(answer, query)};
  report.json.update({{"prompt_tokens", query.prompt()},
                      {"tool_calls", Json::array()},
                      {"guessed_tokens", result.guessed_tokens},
                      {"right_guesses", result.right_guesses}});
  for (const runtime::ToolCall& call : answer.tool_calls) {
    report.json["tool_calls"].push_back(
        {{"id", call.id},
         {"type", "function"},
         {"function", {{"name", call.name}, {"arguments", call.arguments_json}}}});
    report.text += format(R"({}{{"name": "{}", "arguments": {}}})",
                          report.text.empty() && answer.text.content.empty() ? "" : "\n", call.name,
                          call.arguments_json);
  }
  report.text += "\n";
  return report;
}

// Each line gives what it gives as --prompt. All are checked before any is run.
Report generate_each_line(Generating& setup, const std::string& path, const Asker& asker,
                          bool is_quiet) {
  Report report;
  std::vector<runtime::PreparedQuery> queries;
  const std::string file = read_text_file(path);
  for (int64_t number = 0; const auto& range : std::views::split(file, '\n')) {
    const std::string line(range.begin(), range.end());
    ++number;
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    with_subject(format("{}, line {}", path, number),
                 [&] { queries.push_back(asker.of_text(line)); });
    report.json["prompts"].push_back(line);
  }
  require(!queries.empty(), "{} is empty: it holds no prompt", path);

  // A draft model's session serves one text at a time.
  const size_t at_once = setup.options().speculation.draft != nullptr ? 1 : kPromptsAtOnce;
  for (size_t first = 0; first < queries.size(); first += at_once) {
    std::vector<runtime::Session> sessions;
    sessions.reserve(at_once);
    std::vector<runtime::Request> requests;
    for (size_t i = first; i < std::min(first + at_once, queries.size()); ++i)
      requests.push_back({&sessions.emplace_back(setup.session().fork()), queries[i].prompt(),
                          queries[i].options()});
    for (size_t i = first;
         const runtime::Generation& result : runtime::Session::generate_together(requests)) {
      runtime::PreparedQuery& query = queries[i++];
      query.read(result.text);
      runtime::AnswerText rest;
      const runtime::Answer answer = query.finish(result, rest);
      setup.printer()(answer.text.content + "\n");
      note_textless_tokens(result, setup.session().model());
      const Json json = json_of(answer, query);
      for (const auto& [key, value] : json.items()) report.json[key].push_back(value);
      if (const std::string failure = failure_of(answer, query);
          !is_quiet && report.failure.empty() && !failure.empty())
        report.failure = format("for prompt {}, {}", i, failure);
    }
  }
  return report;
}

}  // namespace

Report run_generate(const CommonFlags& common, const GenerateFlags& flags,
                    const PromptFlags& prompt, const AnswerFlags& answer) {
  const runtime::AnswerFormat answer_format = format_of(answer);
  Generating setup(common, flags,
                   answer_format.is_free() ? kDefaultNewTokens : kDefaultConstrainedTokens);
  const Mesh& mesh = setup.mesh();
  if (mesh.replicas->rank() != 0) return {};
  if (mesh.replicas->size() > 1) {
    std::cerr << format(
        "One text is work for one copy of the model, so {} of the {} ranks are idle. "
        "--pipeline-parallel and --tensor-parallel split it among more.\n",
        mesh.all->size() - mesh.own_replica->size(), mesh.all->size());
  }
  const Asker asker(setup, flags, prompt, answer, answer_format);
  std::optional<runtime::PreparedQuery> query;
  if (prompt.text) query = asker.of_text(*prompt.text);
  if (prompt.messages_file) query = asker.of_messages(*prompt.messages_file);
  if (!query && !prompt.prompts_file) query = asker.of(prompt.tokens);
  const Stopwatch watch;
  Report report = query ? generate_one(setup, std::move(*query), common.json)
                        : generate_each_line(setup, *prompt.prompts_file, asker, common.json);
  report.json["seconds"] = watch.seconds();
  return report;
}

}  // namespace ingot::cli
