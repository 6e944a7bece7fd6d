#include "core/names.h"
#include "runtime/c/ingot.h"
#include "tools/python/bindings.h"

namespace ingot::python {
namespace {

constexpr Names<ErrorCode, 9> kCodeNames = {{{ErrorCode::kInvalidArgument, "invalid_argument"},
                                             {ErrorCode::kNotFound, "not_found"},
                                             {ErrorCode::kCorrupt, "corrupt"},
                                             {ErrorCode::kUnsupported, "unsupported"},
                                             {ErrorCode::kIo, "io"},
                                             {ErrorCode::kNumeric, "numeric"},
                                             {ErrorCode::kCancelled, "cancelled"},
                                             {ErrorCode::kOutOfMemory, "out_of_memory"},
                                             {ErrorCode::kContextFull, "context_full"}}};

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("ingot._errors").attr("Error");
    // A file's name need not be UTF-8.
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
    PyErr_SetObject(type.ptr(), type(message, name_in(kCodeNames, error.code()).data()).ptr());
  }
}

}  // namespace

ptq::Machine machine_of(std::optional<int> threads, const std::string& device) {
  require(device == "cpu" || device == "cuda", "the device is cpu or cuda, not {}", device);
  require(!threads || *threads >= 1, "there is at least one thread");
  return {.cpu = {.threads = threads.value_or(0)}, .on_gpu = device == "cuda"};
}

}  // namespace ingot::python

NB_MODULE(_native, module) {
  using namespace ingot::python;
  // A generator that was never finished may outlive the module.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("VERSION") = INGOT_VERSION;
  bind_commands(module);
  bind_models(module);
  bind_encoders(module);
}
