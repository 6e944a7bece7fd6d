#include "qat/block_distiller.h"

#include "core/cluster/exchange.h"
#include "core/cluster/ranks_testing.h"
#include "qat/block_testing.h"
#include "runtime/model/identity.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;
using runtime::identity_of;

std::shared_ptr<TrainingBackend> backend() { return cpu::make_training_backend({1}, DType::kI8); }

// Some tiny models gain 3%, and one text moves that by 2%, so there are three.
TEST(BlockDistiller, BeatsGptqOnTheSameTextInEveryFamily) {
  for (const std::string& name : tiny_models()) {
    BlockCase given(name, 96);
    double distilled = 0;
    double gptq = 0;
    for (const uint64_t seed : {1, 3, 4}) {
      given.windows = random_windows(96, 32, seed);
      distilled += given.kl_of(given.distilled(*backend()));
      gptq += given.kl_of(given.quantized("gptq"));
    }
    EXPECT_LT(distilled, gptq) << name;
  }
}

TEST(BlockDistiller, KeepsEveryKindOfGridAndAnyFloatLayer) {
  const BlockCase given(
      "tiny_llama", 32,
      std::string(kManyGrids) + "rules { layers: '*.1.*.up_proj' weights: 'none' }");
  const runtime::ModelData rounded = given.quantized("rtn");
  const runtime::ModelData result = given.distilled(*backend());
  for (const auto& [name, weight] : rounded.parameters) {
    const PackedMatrix* packed = result.parameters.at(name).packed();
    ASSERT_EQ(packed == nullptr, weight.packed() == nullptr) << name;
    EXPECT_TRUE(packed == nullptr || packed->spec() == weight.packed()->spec()) << name;
  }
  EXPECT_LT(given.kl_of(result), given.kl_of(rounded));
}

TEST(BlockDistiller, GoesOnFromAnyPointToTheSameBits) {
  const BlockCase given("tiny_llama", 8);
  const auto kernels = backend();
  const auto groups = ptq::grouped(given.windows, 64);
  runtime::ModelData student = given.quantized("rtn");
  BlockDistiller first(given.original.data(), student, groups, *kernels);
  first.distil_next();
  int calls = 0;
  // Some of the second block's layers are replaced by then.
  const auto stop = [&](auto...) { require(++calls < 14, "stop"); };
  EXPECT_THAT([&] { first.distil_next(stop); }, FailsWith(ErrorCode::kInvalidArgument, "stop"));
  BlockDistiller second(given.original.data(), student, groups, *kernels);
  second.pass_next();
  second.distil_next();
  EXPECT_EQ(identity_of(student), identity_of(given.distilled(*kernels)));
}

TEST(BlockDistiller, AShortenedTextKeepsBothFolds) {
  const BlockCase given("tiny_llama", 10);
  const auto kernels = backend();
  runtime::ModelData student = given.quantized("rtn");
  BlockDistiller distiller(given.original.data(), student, ptq::grouped(given.windows, 64),
                           *kernels);
  distiller.shorten_to(200);
  EXPECT_EQ(distiller.tokens(), 192);
  distiller.distil_next();
  distiller.shorten_to(0);
  EXPECT_EQ(distiller.tokens(), 128);
  distiller.distil_next();
  EXPECT_THAT([&] { distiller.distil_next(); },
              FailsWith(ErrorCode::kInvalidArgument, "no block 2"));
}

// Ranks take their steps together, and rounding turns last bits into other codes. So the results
// are compared by their quality.
TEST(BlockDistiller, RanksEndWithOneModelAsGoodAsThatOfOneProcess) {
  for (const int64_t windows : {4, 64}) {  // With the first, one rank has no text.
    const BlockCase given("tiny_llama", windows);
    const double lone = given.kl_of(given.distilled(*backend()));
    on_ranks(3, [&](const auto& ranks) {
      const runtime::ModelData student =
          given.distilled(*backend(), {.all = ranks, .replicas = ranks, .own_stage = ranks});
      EXPECT_EQ(as_first_rank(*ranks, identity_of(student)), identity_of(student));
      EXPECT_NEAR(given.kl_of(student) / lone, 1, 0.2);
    });
  }
}

}  // namespace
}  // namespace ingot::qat
