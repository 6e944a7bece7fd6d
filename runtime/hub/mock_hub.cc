#include "runtime/hub/mock_hub.h"

#include <string_view>

#include "core/error.h"
#include "runtime/hub/digest.h"

namespace ingot::testing {
namespace {

bool consume(std::string& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.erase(0, prefix.size());
  return true;
}

bool is_in_store(std::string_view file) {
  return file.ends_with(".safetensors") || file.ends_with(".bin");
}

HttpReply refuse(int status, const char* code) {
  return {.status = status, .headers = {{"X-Error-Code", code}}, .body = code};
}

HttpReply send_bytes(const HttpRequest& request, const std::string& bytes) {
  std::string range = request.header("Range");
  if (!consume(range, "bytes=")) return {.body = bytes};
  const size_t start = std::stoul(range);
  const std::string span = format("bytes {}-{}/{}", start, bytes.size() - 1, bytes.size());
  return {.status = 206, .headers = {{"Content-Range", span}}, .body = bytes.substr(start)};
}

}  // namespace

std::string MockHub::etag(const std::string& file) const {
  return is_in_store(file) ? hub::sha256(files.at(file)) : hub::git_sha1(files.at(file));
}

HttpReply MockHub::answer(const HttpRequest& request) const {
  HttpReply reply = route(request);
  tamper(request, reply);
  return reply;
}

HttpReply MockHub::route(const HttpRequest& request) const {
  std::string path = request.path;
  if (consume(path, "/store/")) return send_bytes(request, files.at(path));
  if (consume(path, "/acme/old-name/")) {
    return {.status = 307, .headers = {{"Location", format("/{}/{}", kId, path)}}};
  }
  if (!consume(path, format("/{}/resolve/", kId))) return refuse(401, "RepoNotFound");
  if (!consume(path, branch + "/") && !consume(path, commit + "/")) {
    return refuse(404, "RevisionNotFound");
  }
  if (!files.contains(path)) return refuse(404, "EntryNotFound");

  if (is_in_store(path)) {
    return {.status = 302,
            .headers = {{"Location", store.url() + "/store/" + path},
                        {"X-Repo-Commit", commit},
                        {"ETag", "\"of-the-redirect\""},
                        {"X-Linked-Etag", '"' + etag(path) + '"'},
                        {"X-Linked-Size", std::to_string(files.at(path).size())}},
            .body = "Found"};
  }
  HttpReply reply = send_bytes(request, files.at(path));
  reply.headers["X-Repo-Commit"] = commit;
  reply.headers["ETag"] = "W/\"" + etag(path) + '"';
  return reply;
}

}  // namespace ingot::testing
