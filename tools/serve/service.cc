#include "tools/serve/service.h"

#include <algorithm>
#include <random>
#include <utility>

#include "tools/serve/request_error.h"

namespace ingot::serve {
namespace {

// In one response, where each takes some 200 bytes on its way to JSON.
constexpr int64_t kMostLogprobs = 200'000;

runtime::SchedulerOptions scheduling(const runtime::Model& model, const ServiceOptions& options) {
  const int64_t usual = std::min(kDefaultContext, model.spec().max_positions);
  return {{options.backend, options.context == 0 ? usual : options.context}, options.places};
}

int64_t most_logprobs_of(const runtime::PreparedQuery& query, int64_t context) {
  const runtime::GenerateOptions& options = query.options();
  if (!options.logprobs) return 0;
  const int64_t written = std::min(options.max_tokens, context - std::ssize(query.prompt()));
  return (1 + *options.logprobs) * (options.scored_prompt_tokens + written);
}

}  // namespace

Service::Service(runtime::Model model, ServiceOptions options)
    : model_(std::move(model)),
      options_(std::move(options)),
      guide_(runtime::guide_for(model_)),
      thread_(model_, scheduling(model_, options_), options_.most_waiting) {
  require(!options_.adapted.contains(options_.name), "an adapter has the model's own name, '{}'",
          options_.name);
  // What would fail each chat fails now.
  if (const ptq::TemplateChoice& chat = options_.chat;
      chat.format || chat.date || !chat.variables.empty())
    runtime::ChatFormat(model_.tokenizer(), chat.format.value_or(""), "", chat.variables_json())
        .name();
}

std::vector<std::string> Service::names() const {
  std::vector<std::string> names = {options_.name};
  for (const auto& [name, model] : options_.adapted) names.push_back(name);
  return names;
}

Service::Submission Service::submit(const CompletionRequest& request) {
  const std::string name =
      options_.adapted.empty() ? options_.name : request.model.value_or(options_.name);
  if (name != options_.name && !options_.adapted.contains(name))
    throw RequestError(404, format("'model': there is none named '{:.100}'", name), "model");
  const runtime::Model& model = name == options_.name ? model_ : options_.adapted.at(name);
  if (std::ssize(request.prompts) * request.choices_for_each > thread_.capacity()) {
    throw RequestError(400,
                       format("'n' and 'prompt' ask for more than {} choices", thread_.capacity()),
                       request.choices_for_each > 1 ? "n" : "prompt");
  }
  std::random_device chance;
  const uint64_t seed = request.seed ? *request.seed : uint64_t{chance()} << 32 | chance();
  const int64_t context = thread_.scheduler().context();
  std::vector<runtime::PreparedQuery> queries;
  std::vector<std::vector<int32_t>> prompts;
  int64_t logprobs = 0;
  for (const CompletionRequest::Prompt& prompt : request.prompts) {
    for (int64_t choice = 0; choice < request.choices_for_each; ++choice) {
      runtime::Query query = request.query_for(prompt, model, seed + choice);
      query.chat_format = options_.chat.format.value_or("");
      query.date = options_.chat.date.value_or("");
      query.variables_json = options_.chat.variables_json();
      const runtime::PreparedQuery& prepared =
          queries.emplace_back(model, std::move(query), guide_.get(), context);
      if (std::ssize(prepared.prompt()) == context && prepared.options().max_tokens > 0)
        fail(ErrorCode::kContextFull, "the prompt fills the context of {} tokens", context);
      prompts.push_back(prepared.prompt());
      logprobs += most_logprobs_of(prepared, context);
    }
  }
  if (logprobs > kMostLogprobs) {
    throw RequestError(400,
                       format("'logprobs' could come to more than {}; lower 'max_tokens', or ask "
                              "for fewer prompts or choices",
                              kMostLogprobs),
                       "logprobs");
  }
  std::optional<runtime::SchedulerThread::Ticket> ticket = thread_.submit(std::move(queries));
  if (!ticket) throw RequestError(429, "the queue is full; try again soon");
  return {name, model, std::move(prompts), std::move(*ticket)};
}

}  // namespace ingot::serve
