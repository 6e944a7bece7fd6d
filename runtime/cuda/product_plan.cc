#include "runtime/cuda/product_plan.h"

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"
#include "core/quant/grids.h"

namespace ingot::cuda {
namespace {

constexpr int kSchedulers = 4;  // In each processor.
constexpr int kMostTokenWarps = 4;
constexpr int kStreamingWarps = 8;  // That multiply, in a block.
constexpr int kCopyWarps = 2;
constexpr int kStaticSharedBytes = 1024;  // spills_test.sh holds the kernels to it.
// A longer row takes each block longer to round than a kernel of its own takes.
constexpr int kMostOwnInputBytes = 24 << 10;
constexpr int kWholeRow = 30;  // As a shift.
// In columns. The tensor cores cut off the low bits of a float sum, so theirs are kept short.
constexpr int kLongestFloatSpan = 128;

struct Warps {
  WarpShape shape;
  int64_t across_tiles;
  int64_t across_tokens;
};

Warps choose_warps(int64_t processors, int64_t tiles, int64_t tokens, WarpShape many) {
  const Warps wide = {many, 4, 2};
  const int64_t wide_blocks = ceil_div(tiles, 4 * many.tiles) * ceil_div(tokens, 2 * many.tokens());
  if (tokens > kMostTokenWarps * kSixteenTokens.tokens() && 2 * wide_blocks >= processors)
    return wide;

  // Otherwise memory sets the pace, and the aim is one block on every processor.
  const auto spread = [&](WarpShape shape) -> Warps {
    const int64_t across_tokens =
        std::min<int64_t>(ceil_div(tokens, shape.tokens()), kMostTokenWarps);
    const int64_t work = tiles * ceil_div(tokens, across_tokens * shape.tokens());
    const int64_t waves = ceil_div(work, processors * (kStreamingWarps / across_tokens));
    return {shape, std::min(ceil_div(work, processors * waves), tiles), across_tokens};
  };
  if (tokens == 1) return spread(kOneToken);
  const Warps thin = spread(kEightTokens);
  const bool has_idle_schedulers = tiles * ceil_div(tokens, 8) <= kSchedulers * processors;
  return tokens <= 8 || has_idle_schedulers ? thin : spread(kSixteenTokens);
}

// `size` is that of a group or of a super-group.
int shift_of(int size) { return size == kPerRow ? kWholeRow : std::countr_zero<unsigned>(size); }

CodeTable code_table_of(const QuantSpec& spec) {
  const int bits = bits_of(spec.format);
  CodeTable table = {
      .bits = bits, .shift = bits > 4 ? 8 - bits : 0, .zero_point = spec.weight_zero_point()};
  for (int step = 0; step < formats::kStepsPerBlock; ++step) {
    const int lowest_bit = bits > 4 ? table.shift : step % 2 * 4;
    for (int i = 0; i < formats::kMostPieces; ++i) {
      const formats::Piece& piece = formats::kPieces[bits].of_step[step][i];
      table.pieces[step / 2][step % 2][i] = {static_cast<int>(piece.line * kLineBytes),
                                             (piece.from - piece.to - lowest_bit) & 31,
                                             piece.mask * 0x01010101U << lowest_bit};
    }
  }
  const int first_code = is_integer(spec.format) ? lowest_code(spec.format) : 0;
  for (int i = 0; bits <= 4 && i < 1 << bits; ++i) {
    const auto level = static_cast<int>(value_of(spec.format, static_cast<int8_t>(first_code + i)));
    table.levels[i / 4] |= (static_cast<uint32_t>(level) & 0xFF) << i % 4 * 8;
  }
  return table;
}

StageLayout lay_out_stage(const Product& product, int blocks) {
  const int tiles = product.band_tiles;
  // A stage need not start where a group does.
  const int groups = std::min(product.groups, (blocks * kBlockColumns >> product.group_shift) + 2);
  const int supers = std::min(product.supers, (blocks * kBlockColumns >> product.super_shift) + 1);
  StageLayout stage = {blocks, blocks * product.block_bytes, groups * product.group_bytes,
                       supers * kUnitBytes};
  const int offset_tiles = product.has_offsets ? tiles : 0;
  stage.scales_at = tiles * stage.code_bytes;
  stage.offsets_at = stage.scales_at + tiles * stage.scale_bytes;
  stage.scale_units_at = stage.offsets_at + offset_tiles * stage.scale_bytes;
  stage.offset_units_at = stage.scale_units_at + tiles * stage.unit_bytes;
  stage.inputs_at = stage.offset_units_at + offset_tiles * stage.unit_bytes;
  const int quads = product.rounds_inputs ? 0 : blocks / 4;
  stage.bytes =
      static_cast<int>(round_up(stage.inputs_at + quads * product.input_layout.quad_bytes(), 128));
  return stage;
}

// For one token, a kernel's ring fills while the kernel before it still runs, so two must fit on a
// processor. But two blocks of the same kernel must not meet there, or they take twice as long as
// the others. In a transformer, products that add to the stream take turns with those that do not.
// So the second kind claims more than half of a processor, and one of the first fits beside it.
int shared_bytes_for(const Properties& gpu, const Product& product) {
  constexpr int kSmall = 84 << 10;
  constexpr int kLarge = 140 << 10;
  if (product.tokens > 1 || gpu.shared_bytes < kSmall + kLarge)
    return gpu.shared_bytes - kStaticSharedBytes;
  return product.adds_to_output ? kSmall : kLarge;
}

// Each stage costs every warp a wait, so they are as long as `fewest_stages` allow. Returns where
// the ring ends.
int lay_out_ring(int ring_bytes, int fewest_stages, int64_t items_of_a_block, Product& product) {
  const auto stage_of = [&](int blocks) { return lay_out_stage(product, blocks); };
  product.stage = stage_of(4);
  while (product.stage.blocks < product.blocks &&
         fewest_stages * stage_of(2 * product.stage.blocks).bytes <= ring_bytes) {
    product.stage = stage_of(2 * product.stage.blocks);
  }
  product.stages = static_cast<int>(
      std::min<int64_t>(std::clamp(ring_bytes / product.stage.bytes, 2, kMostStages),
                        items_of_a_block * ceil_div(product.blocks, product.stage.blocks)));
  return kBarrierBytes + product.stages * product.stage.bytes;
}

// Gives the warps their roles, and returns how many a block has.
int assign_warps(bool is_in_slices, Product& product) {
  product.copy_warps = kCopyWarps;
  const int others =
      kCopyWarps +
      (is_in_slices ? static_cast<int>(ceil_div(product.tile_warps, kTilesOfSummingWarp)) : 0);
  const int most = is_in_slices ? kSplitWarps : kProductWarps;
  product.slices = 1;
  // A slice of a stage has two quads or more.
  while (is_in_slices && 2 * product.slices * product.tile_warps + others <= most &&
         16 * product.slices <= product.stage.blocks) {
    product.slices *= 2;
  }
  const int needed = product.tile_warps * product.token_warps * product.slices + others;
  if (!product.rounds_inputs) return needed;
  return std::clamp(row_threads(int64_t{product.blocks} * kBlockColumns) / kWarpSize, needed, most);
}

}  // namespace

ProductPlan plan_product(const Properties& gpu, std::span<const PackedMatrix* const> matrices,
                         const std::optional<QuantSpec>& inputs, int64_t tokens, OutputUse output) {
  const QuantSpec& spec = matrices.front()->spec();
  const int64_t columns = matrices.front()->columns();
  const bool integers = multiplies_integers(spec, inputs);
  int64_t tiles = 0;
  for (const PackedMatrix* matrix : matrices) tiles += matrix->codes().rows();
  const Warps warps =
      choose_warps(gpu.processors, tiles, tokens, many_tokens(integers && scales_each_block(spec)));
  const WarpShape shape = warps.shape;

  Product product = {};
  product.matrix_count = static_cast<int>(matrices.size());
  product.blocks = static_cast<int>(ceil_div(columns, kBlockColumns));
  product.block_bytes = kTileRows * kBlockColumns * bits_of(spec.format) / 8;
  product.groups = static_cast<int>(spec.groups(columns));
  product.scale_type = matrices.front()->scales().dtype();
  product.group_bytes = static_cast<int>(kTileRows * size_of(product.scale_type));
  product.group_shift = shift_of(spec.group_size);
  const int span_shift =
      std::min(product.group_shift, shift_of(integers ? inputs->group_size : kLongestFloatSpan));
  product.span_mask = ((1 << span_shift) - 1) / kBlockColumns;
  product.has_offsets = spec.has_offset();
  product.supers = spec.scale_bits == 0 ? 0 : static_cast<int>(spec.supers(columns));
  product.super_shift = shift_of(spec.super_size);
  if (has_code_table(spec)) product.code_table = code_table_of(spec);
  product.tile_warps = static_cast<int>(warps.across_tiles);
  product.token_warps = static_cast<int>(warps.across_tokens);
  using enum InputLayout::Order;
  product.input_layout = {integers,
                          spec.format == NumberFormat::kInt8   ? kForBytes
                          : spec.format == NumberFormat::kE4m3 ? kForE4m3
                                                               : kForNibbles,
                          shape.record_tokens,
                          shape.unit_records(integers),
                          product.token_warps * shape.records,
                          static_cast<int>(ceil_div(product.blocks, 4))};
  product.adds_to_output = output.is_added_to;
  product.tokens = static_cast<int>(tokens);
  product.token_groups = static_cast<int>(ceil_div(tokens, product.input_layout.group_tokens()));

  product.band_tiles = product.tile_warps * shape.tiles;
  int bands = 0;
  for (size_t i = 0; i < matrices.size(); ++i) {
    product.matrices[i] = {.rows = static_cast<int>(matrices[i]->rows()), .first_band = bands};
    bands += static_cast<int>(ceil_div(matrices[i]->codes().rows(), product.band_tiles));
  }
  product.items = bands * product.token_groups;

  // One block may write its outputs before another has begun to read.
  product.rounds_inputs = tokens == 1 && !output.is_also_an_input &&
                          (integers ? inputs == grids::kBlockInt8 : !inputs) &&
                          product.input_layout.group_bytes() <= kMostOwnInputBytes;
  product.reads_weights_once = product.token_groups == 1;
  product.copies_in_bulk = !gpu.switches.no_bulk_copies;
  product.bounds_waits = gpu.switches.bounded_waits;

  constexpr int kTermBytes = 16;
  const int own_input_bytes =
      product.rounds_inputs ? kTermBytes + static_cast<int>(product.input_layout.group_bytes()) : 0;
  const int room = shared_bytes_for(gpu, product);
  const int blocks = std::min(product.items, gpu.processors);
  // Where arithmetic sets the pace, one stage lands in the time that another takes.
  const int ring_end = lay_out_ring(room - kBarrierBytes - own_input_bytes, shape.tiles > 1 ? 2 : 3,
                                    ceil_div(product.items, blocks), product);
  product.own_inputs_at = ring_end + kTermBytes;
  const int warps_in_all =
      assign_warps(tokens == 1 && integers && scales_each_block(spec), product);
  const bool claims_room = tokens == 1 && 2 * blocks > gpu.processors;
  return {shape,
          {{blocks},
           int64_t{warps_in_all} * kWarpSize,
           std::max(ring_end + own_input_bytes, claims_room ? room : 0)},
          product};
}

}  // namespace ingot::cuda
