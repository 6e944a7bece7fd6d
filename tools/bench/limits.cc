#include "tools/bench/limits.h"

#include <algorithm>
#include <atomic>
#include <chrono>

namespace ingot::bench {
namespace {

using cpu::Isa;

constexpr int64_t kBufferWords = int64_t{1} << 27;
constexpr int64_t kLineWords = 8;
constexpr int64_t kPieces = 256;
constexpr int64_t kRounds = 1 << 20;
constexpr int64_t kProductsPerRound = 12;

template <class Task>
double seconds_of(ThreadPool& threads, int64_t tasks, const Task& task) {
  const auto start = std::chrono::steady_clock::now();
  threads.for_each(tasks, task);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Touches each cache line, from `streams` places in turn.
int64_t read_lines(const int64_t* words, int64_t count, int64_t streams, int64_t ahead) {
  const int64_t length = count / streams;
  int64_t sum = 0;
  for (int64_t i = 0; i < length; i += kLineWords) {
    for (const int64_t* word = words + i; word < words + count; word += length) {
      __builtin_prefetch(word + ahead, 0, 2);
      sum += *word;
    }
  }
  return sum;
}

#define INGOT_ROUND(instructions)                                                            \
  asm volatile(".irp i,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions "\n.endr" ::                \
                   : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                     "xmm9", "xmm10", "xmm11", "xmm12")

void multiply_in_registers([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  for (int64_t i = 0; isa == Isa::kAvx2 && i < kRounds; ++i)
    INGOT_ROUND("vpmaddubsw %%ymm14, %%ymm15, %%ymm12\n vpaddw %%ymm12, %%ymm\\i, %%ymm\\i");
  for (int64_t i = 0; isa == Isa::kAvxVnni && i < kRounds; ++i)
    INGOT_ROUND("%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\i");
  for (int64_t i = 0; isa == Isa::kAvx512 && i < kRounds; ++i)
    INGOT_ROUND("vpmaddubsw %%zmm14, %%zmm15, %%zmm12\n vpaddw %%zmm12, %%zmm\\i, %%zmm\\i");
  for (int64_t i = 0; isa >= Isa::kAvx512Vnni && i < kRounds; ++i)
    INGOT_ROUND("vpdpbusd %%zmm14, %%zmm15, %%zmm\\i");
  asm volatile("vzeroupper");
#endif
}

}  // namespace

MemoryProbe::MemoryProbe() : buffer_(Tensor::empty(DType::kI64, {kBufferWords})) {
  std::ranges::fill(buffer_.values<int64_t>(), 1);
}

double MemoryProbe::bandwidth(ThreadPool& threads) const {
  constexpr int64_t kPieceWords = kBufferWords / kPieces;
  std::atomic<int64_t> sum = 0;  // Keeps the reads from being dropped.
  double best = 0;
  for (const int64_t streams : {1, 2, 4, 8}) {
    for (const int64_t ahead : {0, 512}) {
      const double seconds = seconds_of(threads, kPieces, [&](int64_t piece) {
        sum +=
            read_lines(buffer_.data<int64_t>() + piece * kPieceWords, kPieceWords, streams, ahead);
      });
      best = std::max(best, static_cast<double>(buffer_.byte_size()) / seconds);
    }
  }
  return best;
}

std::optional<double> int8_peak(Isa isa, ThreadPool& threads) {
  if (isa < Isa::kAvx2) return std::nullopt;
  const int64_t tasks = 16L * threads.size();
  const int64_t operations =
      2 * (isa >= Isa::kAvx512 ? 64 : 32) * kProductsPerRound * kRounds * tasks;
  return static_cast<double>(operations) /
         seconds_of(threads, tasks, [&](int64_t /*task*/) { multiply_in_registers(isa); });
}

double bytes_to_decode(const runtime::ModelData& model, int64_t depth) {
  const runtime::ModelSpec& spec = model.info.spec;
  int64_t bytes = 0;
  for (const runtime::LayerSpec& layer : runtime::layers_of(spec)) {
    if (!layer.is_linear_module()) continue;
    const Weight& weight = model.parameters.at(layer.weight_name);
    bytes += weight.byte_size();
    if (weight.packed() != nullptr) bytes -= weight.packed()->row_sums().byte_size();
  }
  for (int64_t block = 0; block < spec.layers(); ++block) {
    const runtime::AttentionSpec* attention = spec.attention_of(block);
    if (attention == nullptr) continue;
    bytes += 2 * (depth - attention->shape().first_visible(depth)) * attention->kv_heads *
             attention->head_size * size_of(model.info.kv_type(block));
  }
  bytes += runtime::graph_of(spec).state_floats() * size_of(DType::kF32);
  return static_cast<double>(bytes);
}

double operations_to_prefill(const runtime::ModelSpec& spec) {
  const runtime::BlockNames last(spec.layers() - 1);
  int64_t operations = 0;
  for (const runtime::LayerSpec& layer : runtime::layers_of(spec)) {
    if (layer.name == last.attention_output || layer.name == last.convolution_output ||
        layer.name == last.delta_output)
      break;
    if (layer.multiplies()) operations += 2 * layer.shape[0] * layer.shape[1];
  }
  return static_cast<double>(operations);
}

}  // namespace ingot::bench
