#include "runtime/hub/remote.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <thread>
#include <utility>

#include "runtime/hub/cache.h"
#include "runtime/hub/digest.h"

namespace ingot::hub {
namespace {

constexpr auto kFirstPause = std::chrono::milliseconds(250);
// The hub counts requests in windows of this length.
constexpr std::chrono::seconds kLongestPause(300);
constexpr int kMaxRenames = 10;

bool is_busy(const Response& response) {
  return response.status == 408 || response.status == 429 || response.status >= 500;
}

bool is_redirect(const Response& response) { return response.status / 100 == 3; }

// -1 unless `text` is a number.
int64_t parse_size(const std::string& text) {
  int64_t size = -1;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, size).ptr == end ? size : -1;
}

// From `Retry-After: 55`, or from the hub's `RateLimit: "resolvers";r=0;t=55`.
std::chrono::seconds requested_pause(const Response& response) {
  const std::string limit = response.header("ratelimit");
  const size_t at = limit.rfind("t=");
  const bool is_limited = response.status == 429 && at != std::string::npos;
  const std::chrono::seconds pause(
      parse_size(is_limited ? limit.substr(at + 2) : response.header("retry-after")));
  return std::clamp(pause, std::chrono::seconds(0), kLongestPause);
}

// A large file redirects to a store, and the "linked" headers describe what is there.
RemoteFile read_metadata(const Response& response, const std::string& file) {
  std::string etag = response.header("x-linked-etag");
  if (etag.empty()) etag = response.header("etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  std::string size = response.header("x-linked-size");
  if (size.empty() && !is_redirect(response)) size = response.header("content-length");
  return {.name = file,
          .commit = response.header("x-repo-commit"),
          .etag = etag,
          .size = parse_size(size)};
}

}  // namespace

Remote::Remote(const Settings& settings, std::string id, Report progress, bool is_patient)
    : endpoint_(settings.endpoint),
      has_token_(!settings.token.empty()),
      is_patient_(is_patient),
      id_(std::move(id)),
      progress_(std::move(progress)),
      http_(settings) {}

RemoteFile Remote::look_up(const std::string& revision, const std::string& file) {
  const auto tick = [&] { progress_(file, 0, 0); };
  // With no network at all, trying again would only delay the message, or the turn to the cache.
  const auto may_pass = [&](const Response& response) {
    return is_busy(response) || (has_answered_ && !response.network_error.empty());
  };
  Response response = head_following_renames(url(revision, file), tick);
  for (int failures = 1; may_pass(response) && pause_after(failures, response, tick); ++failures)
    response = head_following_renames(url(revision, file), tick);
  has_answered_ = true;
  if (response.status == 404) {
    const std::string code = response.header("x-error-code");
    if (code == "EntryNotFound") return {.name = file, .presence = RemoteFile::Presence::kAbsent};
    if (code.empty()) return {.name = file, .presence = RemoteFile::Presence::kNotServed};
  }
  // A full commit means the same files for ever, even after the hub has dropped it.
  if (response.header("x-error-code") == "RevisionNotFound" && !is_hash(revision))
    throw explain(response, revision, file);
  if (!response.network_error.empty() || response.status >= 400)
    throw NoAnswer(explain(response, revision, file));

  RemoteFile found = read_metadata(response, file);
  if (!is_plain_name(found.commit) || !is_plain_name(found.etag) || found.size < 0) {
    throw NoAnswer({ErrorCode::kIo,
                    format("{} gave no valid commit, etag and size for {} of {}; check HF_ENDPOINT "
                           "and any proxy",
                           endpoint_, file, id_)});
  }
  if (is_hash(revision) && found.commit != revision) {
    throw HubError(ErrorCode::kIo, format("{} served {} of {} from commit {}, not {}", endpoint_,
                                          file, id_, found.commit, revision));
  }
  return found;
}

void Remote::fetch(const RemoteFile& file, PartialBlob& blob) {
  const auto is_right = [&] {
    return agrees_with_etag(blob.path(), file.etag, [&] { progress_(file.name, 0, 0); });
  };
  const bool was_resumed = fetch_rest(file, blob);
  if (is_right()) return;
  if (was_resumed) {
    // The fault may lie in the earlier bytes, as after a power cut, and not with the server.
    blob.clear();
    fetch_rest(file, blob);
    if (is_right()) return;
  }
  blob.discard();
  throw HubError(ErrorCode::kCorrupt,
                 format("{} sent bytes for {} of {} that do not match its hash {}; try again, and "
                        "check HF_ENDPOINT and any proxy",
                        endpoint_, file.name, id_, file.etag));
}

bool Remote::fetch_rest(const RemoteFile& file, PartialBlob& blob) {
  progress_(file.name, blob.size(), file.size);
  int64_t furthest = blob.size();
  for (int failures = 0; blob.size() < file.size;) {
    Response response = fetch_once(file, blob);
    if (blob.size() == file.size) break;
    if (response.status / 100 == 2 && response.network_error.empty()) {
      response.network_error = format("it ended after {} of {} bytes", blob.size(), file.size);
    }
    // A bad line that still delivers is worth following for as long as it does.
    failures = blob.size() > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, blob.size());
    const bool may_pass = is_busy(response) || !response.network_error.empty();
    const auto tick = [&] { progress_(file.name, blob.size(), file.size); };
    if (!may_pass || !pause_after(failures, response, tick))
      throw explain(response, file.commit, file.name);
  }
  return furthest > 0;
}

bool Remote::pause_after(int failures, const Response& last, const HttpClient::Tick& tick) const {
  if (failures == (is_patient_ ? 6 : 3)) return false;
  std::chrono::milliseconds left = kFirstPause * ((1 << failures) / 2);
  if (is_patient_) left = std::max<std::chrono::milliseconds>(left, requested_pause(last));
  for (; left.count() > 0; left -= kFirstPause) {
    tick();
    std::this_thread::sleep_for(kFirstPause);
  }
  return true;
}

std::string Remote::url(const std::string& revision, const std::string& file) const {
  return format("{}/{}/resolve/{}/{}", endpoint_, id_, encode_segment(revision), encode_path(file));
}

// A renamed model redirects to a path on the same host, and a mirror may redirect to the hub. No
// other host is asked, since the request carries the token.
Response Remote::head_following_renames(std::string url, const HttpClient::Tick& tick) {
  for (int hop = 0;; ++hop) {
    Response response = http_.head(url, tick);
    const std::string origin = origin_of(response.redirect_url);
    const bool is_trusted = origin == origin_of(url) || origin == origin_of(kDefaultEndpoint);
    if (!is_redirect(response) || !is_trusted || !response.header("x-linked-size").empty()) {
      return response;
    }
    if (hop == kMaxRenames) return {.network_error = "too many redirects"};
    url = response.redirect_url;
  }
}

// Every attempt starts at the hub, since the store's signed address expires.
Response Remote::fetch_once(const RemoteFile& file, PartialBlob& blob) {
  const auto report = [&] { progress_(file.name, blob.size(), file.size); };
  const auto reject = [&](std::string_view what) {
    blob.clear();
    throw HubError(ErrorCode::kIo,
                   format("{} sent {} for {} of {}", endpoint_, what, file.name, id_));
  };
  bool started = false;
  const auto receive = [&](const Response& head, std::string_view bytes) {
    if (!std::exchange(started, true)) {
      // A page from a proxy must not become the start of a file that a later attempt completes.
      if (head.status == 206) {
        const std::string range = head.header("content-range");
        if (!range.starts_with(format("bytes {}-", blob.size()))) reject("the wrong range");
      } else {
        const int64_t length = parse_size(head.header("content-length"));
        if (length >= 0 && length != file.size) reject("the wrong number of bytes");
        blob.clear();  // The server ignored the range.
      }
    }
    if (std::ssize(bytes) > file.size - blob.size()) reject("the wrong number of bytes");
    blob.append(bytes);
    report();
  };
  Response response = http_.get(url(file.commit, file.name), blob.size(), receive, report);
  // Likewise for a reply of no stated length that ends in good order, yet too soon.
  if (response.status == 200 && response.network_error.empty() && blob.size() < file.size) {
    reject("the wrong number of bytes");
  }
  return response;
}

HubError Remote::explain(const Response& response, const std::string& revision,
                         const std::string& file) const {
  if (!response.network_error.empty()) {
    return {ErrorCode::kIo, format("cannot get {} of {} from {}: {}", file, id_, endpoint_,
                                   response.network_error)};
  }
  const std::string code = response.header("x-error-code");
  const char* advice = has_token_ ? "check that your token (HF_TOKEN) is valid and has access"
                                  : "set HF_TOKEN to a token that has access";
  if (code == "GatedRepo") {
    return {ErrorCode::kIo,
            format("{} is gated: accept its terms at {}/{}, and {}", id_, endpoint_, id_, advice)};
  }
  // So as not to reveal private models, the hub answers 401 for one that does not exist.
  if (code == "RepoNotFound" || response.status == 401) {
    return {ErrorCode::kNotFound,
            format("{} has no model {}: check the spelling; if it is private, {}", endpoint_, id_,
                   advice)};
  }
  if (code == "RevisionNotFound") {
    return {ErrorCode::kNotFound,
            format("{} has no branch, tag or commit {} at {}", id_, revision, endpoint_)};
  }
  const std::string message = response.header("x-error-message");
  return {ErrorCode::kIo, format("{} answered HTTP {} for {} of {}{}", endpoint_, response.status,
                                 file, id_, message.empty() ? "" : ": " + message)};
}

}  // namespace ingot::hub
