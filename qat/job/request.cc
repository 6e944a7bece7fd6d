#include "qat/job/request.h"

namespace ingot::qat {

void Request::check() const {
  using ptq::check_range;
  constexpr double kMost = ptq::kLargestCount;
  require(!model.empty() && !output.empty(), "a job needs a model and an output");
  check_range("--steps", steps, 1, kMost);
  check_range("--epochs", epochs, 0.001, 1e6);
  check_range("--minutes", minutes, 0.001, 1e6);
  check_range("--batch", batch, 1, 65536);
  check_range("--accumulate", accumulate, 1, 65536);
  check_range("--context", context, 2, kMost);
  check_range("--eval-tokens", eval_tokens, 0, kMost);
  check_range("--eval-every", eval_every, 0, kMost);
  check_range("--calib-size", calibration_windows, 1, 1e6);
  check_range("--learning-rate", learning_rate, 1e-12, 1);
  check_range("--scale-lr", scale_learning_rate, 1e-12, 0.1);
  check_range("--code-lr", code_learning_rate, 0, 1);
  check_range("--quantize-after", quantize_after, 0, kMost);
  check_range("--lora-rank", lora_rank, 1, 1024);
  check_range("--own-text", own_text, 0, 1);
  check_range("--checkpoint-every", checkpoint_every, 1, kMost);
  check_range("--memory-budget", memory_budget_mib, 1, kMost);
  require(!(steps && epochs) && !(minutes && (steps || epochs)),
          "give only one of --steps, --epochs and --minutes");
  require(data || !(epochs || own_text || text_column || chat.format || !chat.variables.empty() ||
                    new_data),
          "--epochs, --own-text, --text-column, --chat-format, --template-var and --new-data need "
          "--data");
  require(checkpoint || !(resume || checkpoint_every),
          "--resume and --checkpoint-every need --checkpoint");
  if (train == Train::kAdapter) {
    require(resume || (start && std::string_view(*start).ends_with(".ingot")),
            "--train adapter needs --start, with the .ingot file that the adapter is to run on");
    require(!quantize_after && !code_learning_rate && !scale_learning_rate,
            "--train adapter changes no weight, so it takes no --quantize-after, --code-lr or "
            "--scale-lr");
  }
  require(!chat.date, "a run takes no --date: its template's clock shows when it began");
  require(!start || recipe == ptq::RecipeChoice(),
          "--start has a recipe of its own, so it takes no other");
  require(!precision || precision == DType::kF32 || precision == DType::kBf16 ||
              precision == DType::kI8,
          "--precision is f32, bf16 or int8");
}

}  // namespace ingot::qat
