#pragma once

// The hub's protocol: what a file's headers mean, and how its bytes are fetched.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "core/error.h"
#include "runtime/hub/http.h"
#include "runtime/hub/partial_blob.h"
#include "runtime/hub/settings.h"

namespace ingot::hub {

// A failure of the network or the hub. Failures of the disk and exceptions from the caller's
// callbacks are never of this type.
class HubError : public Error {
 public:
  using Error::Error;
};

// A look-up that learned nothing of a file: the hub was out of reach, was busy or refused. Only
// after this may the cache serve.
class NoAnswer : public HubError {
 public:
  explicit NoAnswer(const HubError& cause) : HubError(cause) {}
};

struct RemoteFile {
  enum class Presence {
    kPresent,
    kAbsent,
    kNotServed,  // A bare 404, as from a mirror, which may lack what the hub has.
  };

  std::string name;
  Presence presence = Presence::kPresent;
  // The rest is set only for a file that is present. `commit` and `etag` are plain names.
  std::string commit;
  std::string etag;
  int64_t size = 0;
};

// One model on the hub.
class Remote {
 public:
  using Report = std::function<void(std::string_view file, int64_t done, int64_t total)>;

  // A patient one tries for longer, and waits as long as a busy hub asks.
  Remote(const Settings& settings, std::string id, Report progress, bool is_patient);

  // Throws NoAnswer, or a plain HubError if the hub says that there is no such branch or tag.
  RemoteFile look_up(const std::string& revision, const std::string& file);

  // Makes `blob` whole and checks it against the etag. Wrong bytes are discarded.
  void fetch(const RemoteFile& file, PartialBlob& blob);

 private:
  std::string url(const std::string& revision, const std::string& file) const;
  Response head_following_renames(std::string url, const HttpClient::Tick& tick);
  // Appends the bytes that `blob` lacks, and tries again after a broken connection. Returns whether
  // it continued from bytes that an earlier request had brought.
  bool fetch_rest(const RemoteFile& file, PartialBlob& blob);
  Response fetch_once(const RemoteFile& file, PartialBlob& blob);
  // False, at once, if that many failures in a row are the last.
  bool pause_after(int failures, const Response& last, const HttpClient::Tick& tick) const;
  HubError explain(const Response& response, const std::string& revision,
                   const std::string& file) const;

  std::string endpoint_;
  bool has_token_;
  bool is_patient_;
  bool has_answered_ = false;
  std::string id_;
  Report progress_;
  HttpClient http_;
};

}  // namespace ingot::hub
