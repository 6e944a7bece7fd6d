#include <unistd.h>

#include <iostream>

#include "runtime/session.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/machine.h"
#include "tools/cli/outputs.h"
#include "tools/cli/token_ids.h"

namespace ingot::cli {

Report run_generate(const CommonFlags& common, const GenerateFlags& flags) {
  const std::shared_ptr<Backend> backend = make_backend(common);
  const runtime::Model model =
      load_model(locate_model(common.model), backend->threads(), flags.dtype);
  note_unused_dtype(flags.dtype, !model.data().is_quantized());
  Sampling sampling = model.data().info.generation.sampling;
  // Whoever narrows the choice of tokens wants one to be drawn.
  if (sampling.temperature == 0 && (flags.top_k || flags.top_p)) sampling.temperature = 1;
  sampling = {flags.temperature.value_or(sampling.temperature),
              flags.top_k.value_or(sampling.top_k), flags.top_p.value_or(sampling.top_p)};

  const bool terminal = isatty(STDOUT_FILENO) != 0;
  const std::vector<int32_t> prompt =
      flags.prompt_tokens.empty() ? model.tokenizer().encode(flags.prompt) : flags.prompt_tokens;
  runtime::Session session(model, {.backend = backend});
  std::optional<runtime::Session> draft;
  if (flags.draft) {
    draft.emplace(load_model(locate_model(*flags.draft), backend->threads()),
                  runtime::SessionOptions{backend});
  }
  const runtime::GenerateOptions options = {
      flags.max_tokens, sampling, flags.seed, {flags.lookup, draft ? &*draft : nullptr}};
  const Stopwatch watch;
  const runtime::Generation result = session.generate(prompt, options, [&](std::string_view piece) {
    if (!common.json) std::cout << (terminal ? printable(piece) : piece) << std::flush;
    if (!std::cout) fail(ErrorCode::kIo, "cannot write to standard output");
  });
  if (!common.json && result.stop_reason == runtime::StopReason::kContextFull) {
    std::cerr << "\nThe context is full, at " << session.length() << " tokens.\n";
  }
  return {{{"text", result.text},
           {"tokens", result.tokens},
           {"stop_reason", name_of(result.stop_reason)},
           {"seconds", watch.seconds()},
           {"guessed_tokens", result.guessed_tokens},
           {"right_guesses", result.right_guesses}},
          (model.has_tokenizer() ? "" : token_ids_text(result.tokens)) + "\n"};
}

}  // namespace ingot::cli
