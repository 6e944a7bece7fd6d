#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "core/backend.h"

namespace ingot::bench {

// By operation, with the same layer of every block counted together.
using Seconds = std::map<std::string, double, std::less<>>;

// Runs everything on a back end without a device, and adds each operation's time to `seconds`,
// which must outlive it. Use it from one thread at a time.
std::shared_ptr<Backend> with_profile(std::shared_ptr<Backend> backend, Seconds& seconds);

}  // namespace ingot::bench
