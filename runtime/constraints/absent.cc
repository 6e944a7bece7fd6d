#include "core/error.h"
#include "runtime/constraints/guide.h"

namespace ingot::runtime {
namespace {

class AbsentGuide final : public Guide {
  Guidance guide(const Demands& demands) const override {
    if (!demands.format.is_free() || demands.conversation != nullptr) {
      fail(ErrorCode::kUnsupported,
           "libingot_lean has no constraints, and so no tool calls; link libingot");
    }
    return {};
  }
};

}  // namespace

std::shared_ptr<const Guide> make_guide(Tokenizer /*tokenizer*/, int64_t /*logits*/) {
  return std::make_shared<const AbsentGuide>();
}

}  // namespace ingot::runtime
