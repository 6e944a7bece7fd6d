#pragma once

#include <string>
#include <utility>

#include "core/error.h"

namespace ingot::serve {

// A refusal that has its own HTTP status, or that blames one field of the request.
class RequestError : public Error {
 public:
  RequestError(int status, const std::string& message, std::string field = {})
      : Error(ErrorCode::kInvalidArgument, message), status_(status), field_(std::move(field)) {}

  int status() const { return status_; }
  const std::string& field() const { return field_; }

 private:
  int status_;
  std::string field_;
};

}  // namespace ingot::serve
