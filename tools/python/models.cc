#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <utility>

#include "qat/job/open_model.h"
#include "runtime/metadata.h"
#include "tools/python/bindings.h"
#include "tools/serve/service.h"

namespace ingot::python {
namespace {

// Python handles signals between two waits.
constexpr std::chrono::milliseconds kLongestWait(50);
constexpr int64_t kMostWaiting = 1'000'000;

using Submission = serve::Service::Submission;

struct Model {
  runtime::Model model;
  serve::Service service;
};

std::unique_ptr<Model> open_model(const std::filesystem::path& name,
                                  const std::map<std::string, std::filesystem::path>& adapters,
                                  std::optional<int> threads, const std::string& device,
                                  int64_t places, int64_t context,
                                  const std::optional<std::string>& chat_format) {
  Observer observer;
  return observer.run([&] {
    const ptq::Job job(machine_of(threads, device), &observer.of_jobs());
    const runtime::Model model = qat::open_model(name, job);
    require(!model.spec().encoder, "{} is an encoder; open it with ingot.Encoder", name.string());
    serve::ServiceOptions options = {.backend = job.make_backend(),
                                     .places = places,
                                     .most_waiting = kMostWaiting,
                                     .context = context,
                                     .chat = {chat_format}};
    for (const auto& [adapter, path] : adapters)
      options.adapted.emplace(adapter, qat::with_adapter(model, path));
    return std::unique_ptr<Model>(new Model{model, {model, std::move(options)}});
  });
}

nb::list list_of(const std::vector<runtime::Logprobs>& all) {
  nb::list rows;
  for (const runtime::Logprobs& each : all) {
    nb::dict top;
    for (const auto& [token, logprob] : each.top) top[nb::int_(token)] = logprob;
    rows.append(nb::make_tuple(each.chosen.token, each.chosen.logprob, top));
  }
  return rows;
}

nb::dict dict_of(const runtime::Answer& answer) {
  nb::list calls;
  for (const runtime::ToolCall& call : answer.tool_calls)
    calls.append(nb::make_tuple(call.id, call.name, call.arguments_json));
  nb::dict fields;
  fields["text"] = answer.text.content;
  fields["reasoning"] = answer.text.reasoning;
  fields["tool_calls"] = calls;
  fields["cut_short"] = answer.is_cut_short;
  fields["stop_reason"] = std::string(name_of(answer.generation.stop_reason));
  fields["tokens"] = answer.generation.tokens;
  fields["logprobs"] = list_of(answer.generation.logprobs);
  fields["prompt_logprobs"] = list_of(answer.generation.prompt_logprobs);
  fields["prompt_tokens"] = answer.prompt_tokens;
  fields["reused_tokens"] = answer.reused_tokens;
  return fields;
}

nb::list wait(Submission& submission) {
  std::vector<runtime::Scheduler::Update> updates;
  {
    const WithoutGil others_may_run;
    updates = submission.ticket.wait(kLongestWait);
  }
  nb::list list;
  for (const runtime::Scheduler::Update& update : updates) {
    if (update.failure) std::rethrow_exception(update.failure);
    list.append(nb::make_tuple(update.id, update.text.content,
                               update.answer ? nb::object(dict_of(*update.answer)) : nb::none()));
  }
  return list;
}

}  // namespace

void bind_models(nb::module_& module) {
  const auto without_gil = nb::call_guard<WithoutGil>();
  nb::class_<Submission>(module, "Submission")
      .def("wait", wait)
      .def("cancel", [](Submission& submission) { submission.ticket.cancel(); });
  nb::class_<Model>(module, "Model")
      .def_static("open", open_model, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
                  nb::arg(), nb::arg().none())
      .def(
          "submit",
          [](Model& self, const std::string& body, bool is_chat, int64_t scored_tokens) {
            serve::CompletionRequest request = serve::read_completion_request(body, is_chat);
            request.query.options.scored_prompt_tokens = scored_tokens;
            return std::make_unique<Submission>(self.service.submit(request));
          },
          without_gil, nb::keep_alive<0, 1>())
      .def("metadata",
           [](const Model& self) {
             return runtime::metadata_of(self.model)
                 .dump(-1, ' ', false, Json::error_handler_t::replace);
           })
      .def(
          "tokenize",
          [](const Model& self, const std::string& text, bool is_start, bool parses_special) {
            return self.model.tokenizer().encode(
                text, {.post_process = is_start, .parse_special = parses_special});
          },
          without_gil)
      .def(
          "prompt",
          [](const Model& self, const std::string& text) {
            return self.model.tokenizer().encode_prompt(text);
          },
          without_gil)
      .def(
          "continuation",
          [](const Model& self, const std::string& text, int32_t after) {
            return self.model.tokenizer().encode(
                text, {.post_process = false, .parse_special = false, .after = after});
          },
          without_gil)
      .def(
          "detokenize",
          [](const Model& self, const std::vector<int32_t>& tokens) {
            return self.model.tokenizer().decode(tokens);
          },
          without_gil);
}

}  // namespace ingot::python
