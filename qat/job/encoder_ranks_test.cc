#include <unistd.h>

#include "core/cluster/ranks_testing.h"
#include "core/testing.h"
#include "qat/job/run.h"

namespace ingot::testing {
namespace {

// Whole batches of pairs go to one rank, and other examples are dealt out.
TEST(EncoderRanks, HaveTheLossesOfOneProcess) {
  // Every process runs this test, and writes files of its own.
  const std::filesystem::path folder =
      std::filesystem::path(::testing::TempDir()) / std::to_string(getpid());
  std::filesystem::create_directories(folder);
  std::string labelled = "text,label\n";
  std::string pairs = "query,positive\n";
  for (int i = 0; i < 50; ++i) {
    labelled += format("Bar {} is {},{}\n", i, i % 2 == 0 ? "hot" : "cold", i % 2);
    pairs += format("Bar {0}?,It has {0} on it.\n", i);
  }
  for (const auto& [records, loss] : {std::pair(labelled, qat::Loss::kKl),
                                      {labelled, qat::Loss::kCrossEntropy},
                                      {pairs, qat::Loss::kCrossEntropy}}) {
    write_file(folder / "data.csv", records);
    const qat::Request request = {.model = "testdata/encoders/mpnet_embed",
                                  .output = folder / "m.ingot",
                                  .recipe = {.method = "rtn"},
                                  .data = folder / "data.csv",
                                  .loss = loss,
                                  .steps = 3,
                                  .batch = 8,
                                  .accumulate = 2,
                                  .precision = DType::kF32};
    ptq::Job single({.cpu = {.threads = 1}});
    const qat::TrainerState alone = qat::run(request, single).state;
    on_ranks(3, [&](const std::shared_ptr<Communicator>& ranks) {
      ptq::Job job({.cpu = {.threads = 1}, .ranks = ranks, .host = ranks});
      const qat::TrainerState shared = qat::run(request, job).state;
      if (ranks->rank() != 0) return;
      EXPECT_NEAR(shared.history(0).validation_loss(), alone.history(0).validation_loss(), 1e-6);
      EXPECT_NEAR(shared.history(1).loss(), alone.history(1).loss(), 1e-6);
      EXPECT_NEAR(shared.history(1).gradient_norm() / alone.history(1).gradient_norm(), 1, 1e-4);
      EXPECT_EQ(shared.history(3).tokens(), alone.history(3).tokens());
    });
  }
}

}  // namespace
}  // namespace ingot::testing
