#include "tools/cli/writer.h"

#include <unistd.h>

#include <iostream>

#include "tools/cli/inputs.h"
#include "tools/cli/machine.h"
#include "tools/cli/outputs.h"

namespace ingot::cli {
namespace {

Sampling sampling_of(const GenerateFlags& flags, Sampling own) {
  // Whoever narrows the choice of tokens wants one to be drawn.
  if (own.temperature == 0 && (flags.top_k || flags.top_p || flags.min_p)) own.temperature = 1;
  return {flags.temperature.value_or(own.temperature), flags.top_k.value_or(own.top_k),
          flags.top_p.value_or(own.top_p), flags.min_p.value_or(own.min_p),
          flags.repetition_penalty.value_or(own.repetition_penalty)};
}

}  // namespace

Writer::Writer(const CommonFlags& common, const GenerateFlags& flags)
    : is_quiet_(common.json),
      backend_(make_backend(common)),
      session_(load_model(locate_model(common.model), backend_->threads(), flags.dtype),
               {backend_, flags.context}) {
  const runtime::ModelData& model = session_.model().data();
  note_unused_dtype(flags.dtype, !model.is_quantized());
  if (flags.draft) {
    draft_.emplace(load_model(locate_model(*flags.draft), backend_->threads()),
                   runtime::SessionOptions{backend_});
  }
  options_ = {flags.max_tokens,
              sampling_of(flags, model.info.generation.sampling),
              flags.seed,
              {flags.lookup, draft_ ? &*draft_ : nullptr},
              flags.stop_strings};
}

runtime::TextCallback Writer::printer() const {
  return [is_quiet = is_quiet_, terminal = isatty(STDOUT_FILENO) != 0](std::string_view piece) {
    if (!is_quiet) std::cout << (terminal ? printable(piece) : piece) << std::flush;
    if (!std::cout) fail(ErrorCode::kIo, "cannot write to standard output");
  };
}

}  // namespace ingot::cli
