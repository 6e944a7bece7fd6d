// tools/oracles/check_server.py runs OpenAI's own client against the server.

#include "tools/serve/server.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <thread>

#include "core/io/json.h"
#include "core/testing.h"
#include "runtime/constraints/testing.h"

namespace ingot::serve {
namespace {

using namespace ingot::testing;
using ::testing::HasSubstr;

// To a server of this process.
class Connection {
 public:
  explicit Connection(int port) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  ~Connection() { close(socket_); }

  bool send(std::string_view bytes) const {
    return ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
  }
  std::string rest() const {
    std::string text;
    std::array<char, 4096> block = {};
    for (ssize_t size = 0; (size = read(socket_, block.data(), block.size())) > 0;)
      text.append(block.data(), size);
    return text;
  }

 private:
  int socket_;
};

struct Reply {
  int status;
  std::string text;  // With the headers.

  Json json() const { return parse_json_object(text.substr(text.find("\r\n\r\n"))); }
};

std::string request_of(const std::string& path, const std::string& body,
                       const std::string& headers = "Host: localhost\r\n") {
  return format("{} {} HTTP/1.1\r\n{}Connection: close\r\nContent-Length: {}\r\n\r\n{}",
                body.empty() ? "GET" : "POST", path, headers, body.size(), body);
}

class Serving : public ::testing::Test {
 protected:
  void start(const runtime::Model& model = chat_model()) {
    server_.emplace(model, options_, http_);
  }

  template <class... More>
  Reply call(const std::string& path, const std::string& body = "", const More&... more) const {
    const Connection connection(server_->port());
    connection.send(request_of(path, body, more...));
    const std::string text = connection.rest();
    return {std::stoi(text.substr(text.find(' '))), text};
  }
  Reply chat(const std::string& fields) const {
    return call("/v1/chat/completions",
                R"({"messages": [{"role": "user", "content": "Hi"}], )" + fields + "}");
  }
  void wait_for_metric(const std::string& line) const {
    while (call("/metrics").text.find(line + "\n") == std::string::npos) std::this_thread::yield();
  }

  ServiceOptions options_ = {.name = "tiny", .places = 2, .most_waiting = 1};
  HttpOptions http_ = {.port = 0, .most_body_bytes = 10'000};
  std::optional<Server> server_;
};

TEST_F(Serving, StreamsWhatItAnswersWhole) {
  start();
  const std::string fields =
      R"("regex": "[a-zé]{30}", "temperature": 1, "seed": 3, "model": "any")";
  const Json whole = chat(fields).json();
  EXPECT_EQ(whole["model"], "tiny");
  EXPECT_EQ(whole["choices"][0]["finish_reason"], "stop");
  const std::string events =
      chat(fields + R"(, "stream": true, "stream_options": {"include_usage": true})").text;
  std::string content;
  Json last;
  for (size_t at = 0; (at = events.find("data: {", at)) != std::string::npos; ++at) {
    last = parse_json_object(events.substr(at + 6, events.find('\n', at) - at - 6));
    if (!last["choices"].empty()) content += last["choices"][0]["delta"].value("content", "");
  }
  EXPECT_EQ(whole["choices"][0]["message"]["content"], content);
  EXPECT_EQ(last["usage"]["total_tokens"], whole["usage"]["total_tokens"]);
  EXPECT_THAT(events, HasSubstr("data: [DONE]\n\n"));
  EXPECT_EQ(chat(fields + R"(, "max_tokens": 3)").json()["choices"][0]["finish_reason"], "length");
}

TEST_F(Serving, ScoresAPromptAndTheTokenAfterItEvenIfThatStops) {
  start();
  const Json reply =
      call("/v1/completions", R"({"prompt": [[5, 6, 7], [8]], "echo": true, "logprobs": 1,
                                                 "max_tokens": 1, "logit_bias": {"0": 100}})")
          .json();
  const Json& logprobs = reply["choices"][0]["logprobs"]["token_logprobs"];
  ASSERT_EQ(logprobs.size(), 4U);
  runtime::Session session(chat_model());
  session.feed({{5}});
  const std::vector<float> expected = session.score({{6, 7, 0}});
  EXPECT_EQ(logprobs, Json({nullptr, expected[0], expected[1], expected[2]}));
  EXPECT_EQ(reply["choices"][1]["logprobs"]["tokens"].size(), 2U);
}

TEST_F(Serving, NamesWhatItCannotHonour) {
  start();
  for (const auto& [name, value] : {std::pair("audio", "{}"),
                                    {"store", "true"},
                                    {"temperature", "\"1\""},
                                    {"n", "4"},
                                    {"top_logprobs", "2"},
                                    {"stop", "[\"\"]"},
                                    {"logit_bias", R"({"300": 1})"},
                                    {"response_format", R"({"type": "xml"})"},
                                    {"tool_choice", "\"any\""}}) {
    const Reply reply = chat(format("\"{}\": {}", name, value));
    EXPECT_EQ(reply.status, 400) << name;
    EXPECT_EQ(reply.json()["error"]["param"], name);
  }
  EXPECT_EQ(chat(R"("max_tokens": 1, "audio": null, "store": false, "user": "a")").status, 200);
  EXPECT_EQ(call("/v1/completions", "{\"prompt\": ").status, 400);
  EXPECT_EQ(call("/v1/completions", std::string(10'001, ' ')).status, 413);
  EXPECT_EQ(call("/v1/completions").status, 405);
  EXPECT_EQ(call("/v1/embeddings", R"({"input": "a"})").status, 400);
  EXPECT_EQ(call("/elsewhere").status, 404);
}

TEST_F(Serving, ClosesAConnectionAfterABodyThatIsTooLarge) {
  http_.patience = std::chrono::hours(1);
  start();
  const Connection connection(server_->port());
  connection.send("POST /v1/completions HTTP/1.1\r\nContent-Length: 10001\r\n\r\n" +
                  std::string(10'001, ' '));
  EXPECT_THAT(connection.rest(),
              ::testing::AllOf(HasSubstr(" 413 "), HasSubstr("Connection: close")));
}

TEST_F(Serving, ChoosesAnAdapterByName) {
  runtime::AdapterData adapter = {.chat = runtime::ChatSettings{"{{ messages[0].content }}"}};
  options_.adapted.emplace("terse", chat_model().with_adapter(adapter));
  start();
  EXPECT_EQ(call("/v1/models").json()["data"][1]["id"], "terse");
  const auto prompt_tokens = [&](const char* name) {
    return chat(format(R"("max_tokens": 1, "model": "{}")", name)).json()["usage"]["prompt_tokens"];
  };
  EXPECT_LT(prompt_tokens("terse"), prompt_tokens("tiny"));
  EXPECT_EQ(chat(R"("model": "other")").status, 404);
}

TEST_F(Serving, EmbedsAndCutsOnlyIfAsked) {
  const runtime::Model model = runtime::Model::open("testdata/encoders/bert_embed");
  start(model);
  const Tensor expected = runtime::Encoder(model).embed({{"Tin melts."}}).values;
  EXPECT_EQ(call("/v1/embeddings", R"({"input": ["a", "Tin melts."]})")
                .json()["data"][1]["embedding"]
                .get<std::vector<float>>(),
            std::vector(expected.row(0), expected.row(1)));
  const std::string long_input = format(R"({{"input": "{}")", std::string(2000, ','));
  EXPECT_THAT(call("/v1/embeddings", long_input + "}").text, HasSubstr("tokens more than"));
  EXPECT_EQ(call("/v1/embeddings", long_input + R"(, "truncate": true})").status, 200);
}

TEST_F(Serving, LetsInOnlyThisMachinesPrograms) {
  http_.access.origins = {"https://app.example"};
  start();
  for (const auto& [headers, status] :
       {std::pair("Host: 127.0.0.1:80\r\n", 200),
        {"Host: [::1]:80\r\nOrigin: http://localhost:3000\r\n", 200},
        {"Origin: https://app.example\r\n", 200},
        {"Host: rebound.example\r\n", 403},
        {"Host: 127.0.0.1.example\r\n", 403},
        {"Origin: https://other.example\r\n", 403},
        {"Origin: http://localhost.example\r\n", 403},
        {"Origin: null\r\n", 403},
        {"Sec-Fetch-Site: cross-site\r\n", 403}})
    EXPECT_EQ(call("/v1/models", "", headers).status, status) << headers;
  http_.port = server_->port();
  EXPECT_THAT([&] { Server(chat_model(), options_, http_).port(); },
              FailsWith(ErrorCode::kIo, "the port is taken"));
  EXPECT_THAT([] { HttpOptions{.host = "0.0.0.0"}.check(); },
              FailsWith(ErrorCode::kInvalidArgument, "needs a key"));
}

TEST_F(Serving, WantsAnyKeyForAllButHealth) {
  http_.access.key = "secret";
  start();
  EXPECT_EQ(call("/health").status, 200);
  EXPECT_EQ(call("/metrics").status, 401);
  EXPECT_EQ(call("/v1/models", "", "Authorization: Bearer secreT\r\n").status, 401);
  EXPECT_EQ(call("/v1/models", "", "Host: box.example\r\nAuthorization: Bearer secret\r\n").status,
            200);
}

TEST_F(Serving, FreesThePlacesOfClientsThatLeave) {
  // Neither these requests nor their context can come to an end in the test's time.
  runtime::ModelData endless = chat_model().data();
  options_.context = endless.info.spec.max_positions = 1'000'000;
  start(runtime::Model(endless));
  for (const char* streams : {"true", "false"}) {
    {
      const Connection connection(server_->port());
      connection.send(
          request_of("/v1/completions", format(R"({{"prompt": "a", "n": 3, "max_tokens": 999999,
                                                     "logit_bias": {{"0": -100}}, "stream": {}}})",
                                               streams)));
      wait_for_metric("ingot_requests_waiting 1");
      EXPECT_EQ(chat(R"("max_tokens": 1)").status, 429);
    }
    wait_for_metric("ingot_requests_running 0");
    wait_for_metric("ingot_requests_waiting 0");
  }
  EXPECT_THAT(call("/metrics").text, HasSubstr("ingot_answers_total 0\n"));
}

TEST_F(Serving, DropsAClientThatDrips) {
  http_.patience = std::chrono::milliseconds(200);
  start();
  const Connection connection(server_->port());
  connection.send("GET /health HTTP/1.1\r\nX-Slow: ");
  int sent = 0;
  for (; sent < 2000 && connection.send("a"); ++sent)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_LT(sent, 2000);
}

}  // namespace
}  // namespace ingot::serve
