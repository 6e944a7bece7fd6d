#include "tools/serve/server.h"

#include <ctime>
#include <memory>
#include <utility>

#include "ptq/memory_room.h"
#include "tools/serve/request_error.h"
#include "tools/serve/responses.h"

namespace ingot::serve {
namespace {

// How soon a client's leaving is noticed.
constexpr std::chrono::milliseconds kLongestWait(50);
// For the health checks and refusals that come while every place and the queue are taken.
constexpr int kSpareConnections = 32;

void stop_if_abandoned(const HttpRequest& request) {
  // As nginx counts it.
  if (request.is_abandoned()) throw RequestError(499, "the request was abandoned");
}

}  // namespace

Server::Server(const runtime::Model& model, const ServiceOptions& options, HttpOptions http)
    : name_(options.name), started_(std::time(nullptr)) {
  model.tokenizer();  // Fails if there is none.
  if (model.spec().encoder) {
    model.spec().check_task(runtime::Task::kEmbed);
    encoder_.emplace(model, runtime::EncoderOptions{options.backend});
  } else {
    const int64_t bytes = service_.emplace(model, options).thread().scheduler().most_bytes();
    if (!options.backend || options.backend->device() == nullptr)
      ptq::MemoryRoom().check({model.data().byte_size() + bytes, bytes},
                              "lower --places or --context");
  }
  http.connections = static_cast<int>(options.places + options.most_waiting) + kSpareConnections;
  http.on_response = [this](int status) { ++responses_.at(status / 100); };
  http_.emplace(http, std::bind_front(&Server::route, this));
}

template <class Work>
auto Server::in_turn(const Work& work) {
  turns_.acquire();
  const auto release = [](auto* turns) { turns->release(); };
  const std::unique_ptr<decltype(turns_), decltype(release)> held(&turns_, release);
  return work();
}

HttpResponse Server::route(const HttpRequest& request) {
  constexpr std::string_view kOfOneModel = "/v1/models/";
  const std::string_view path = request.path;
  const auto is = [&](std::string_view route, bool takes_body) {
    if (path == route && (request.method == "POST") != takes_body)
      throw RequestError(405, format("{} takes {}", route, takes_body ? "POST" : "GET"));
    return path == route;
  };
  if (is("/v1/chat/completions", true)) return complete(request, true);
  if (is("/v1/completions", true)) return complete(request, false);
  if (is("/v1/embeddings", true)) return embed(request);
  if (is("/v1/models", false)) return models({});
  if (path.starts_with(kOfOneModel) && is(path, false))
    return models(path.substr(kOfOneModel.size()));
  if (is("/health", false)) return {R"({"status":"ok"})"};
  if (is("/metrics", false)) return metrics();
  throw RequestError(404, "there is no such route; OpenAI's begin with /v1/");
}

HttpResponse Server::complete(const HttpRequest& request, bool is_chat) {
  if (!service_) throw RequestError(400, "this model only embeds; use /v1/embeddings", "model");
  const auto completion = in_turn([&] {
    stop_if_abandoned(request);
    CompletionRequest asked = read_completion_request(request.body, is_chat);
    Service::Submission submission = service_->submit(asked);
    return std::make_shared<Completion>(std::move(asked), std::move(submission));
  });
  if (completion->streams()) {
    const auto next = [completion](std::string& piece) {
      try {
        piece += completion->poll(kLongestWait);
        return !completion->is_done();
      } catch (const std::exception&) {
        piece += format("data: {}\n\n", response_to(std::current_exception()).body);
        return false;
      }
    };
    return {.content_type = "text/event-stream", .stream = next};
  }
  std::string body;
  while (!completion->is_done()) {
    stop_if_abandoned(request);
    body = completion->poll(kLongestWait);
  }
  return {std::move(body)};
}

HttpResponse Server::embed(const HttpRequest& request) {
  if (!encoder_)
    throw RequestError(400, "this model generates text, and has no embeddings", "model");
  return {in_turn([&] {
    return embedding_response(
        read_embedding_request(request.body), *encoder_, name_,
        [&](int64_t /*done*/, int64_t /*total*/) { stop_if_abandoned(request); });
  })};
}

HttpResponse Server::models(std::string_view wanted) const {
  RecordJson list = {{"object", "list"}, {"data", RecordJson::array()}};
  for (const std::string& name : service_ ? service_->names() : std::vector{name_}) {
    const RecordJson entry = {
        {"id", name}, {"object", "model"}, {"created", started_}, {"owned_by", "ingot"}};
    if (name == wanted) return {print_record_json(entry)};
    list["data"].push_back(entry);
  }
  if (!wanted.empty()) throw RequestError(404, "there is no model of that name", "model");
  return {print_record_json(list)};
}

HttpResponse Server::metrics() const {
  std::string text = "# TYPE ingot_responses_total counter\n";
  for (const int hundred : {2, 4, 5})
    text += format("ingot_responses_total{{status=\"{}xx\"}} {}\n", hundred,
                   responses_[hundred].load());
  const auto add = [&](std::string_view name, int64_t value) {
    text += format("# TYPE ingot_{0} {1}\ningot_{0} {2}\n", name,
                   name.ends_with("_total") ? "counter" : "gauge", value);
  };
  add("peak_memory_bytes", ptq::peak_memory_bytes());
  if (service_) {
    const auto [running, waiting] = service_->thread().scheduler().load();
    const runtime::SchedulerThread::Totals totals = service_->thread().totals();
    add("requests_running", running);
    add("requests_waiting", waiting);
    add("answers_total", totals.answers);
    add("prompt_tokens_total", totals.prompt_tokens);
    add("reused_tokens_total", totals.reused_tokens);
    add("new_tokens_total", totals.new_tokens);
  }
  return {text, "text/plain; version=0.0.4"};
}

}  // namespace ingot::serve
