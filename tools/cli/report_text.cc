#include "tools/cli/report_text.h"

#include "core/error.h"
#include "ptq/memory_room.h"

namespace ingot::cli {

Report written_report(const std::string& output, int64_t bytes, double seconds) {
  const int64_t peak = ptq::peak_memory_bytes();
  return {{{"output", output}, {"bytes", bytes}, {"seconds", seconds}, {"peak_memory_bytes", peak}},
          format("Wrote {} ({}) in {:.1f} s. Peak memory: {}.\n", output, size_text(bytes), seconds,
                 size_text(peak))};
}

Report gpu_memory_report(const ptq::Job& job) {
  if (job.backend() == nullptr || job.backend()->device() == nullptr) return {Json::object(), ""};
  const int64_t peak = job.backend()->device()->peak_bytes();
  return {{{"peak_gpu_memory_bytes", peak}}, format("Peak GPU memory: {}.\n", size_text(peak))};
}

void append(Report& report, const Report& part) {
  report.json.update(part.json);
  report.text += part.text;
}

std::string size_text(int64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  if (amount >= 1e9) return format("{:.2f} GB", amount / 1e9);
  return amount >= 1e6 ? format("{:.1f} MB", amount / 1e6) : format("{:.1f} kB", amount / 1e3);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto byte = static_cast<uint8_t>(letter);
    const bool steers = (byte < 0x20 && letter != '\n' && letter != '\t') || byte == 0x7F;
    result += steers ? format("\\x{:02x}", byte) : std::string(1, letter);
  }
  return result;
}

}  // namespace ingot::cli
