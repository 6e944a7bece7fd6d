#include "runtime/cuda/cluster.h"

#include "runtime/cuda/testing.h"

namespace ingot::cuda {
namespace {

using namespace ingot::testing;

// A group of one rank, which is all that one GPU allows. There its calls go through NCCL, and on
// the shim through the host. Sending and receiving take two.
class CudaCluster : public CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    if (!forward_) return;
    try {
      ranks_ = link_gpus(alone(), gpu());
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::kUnsupported) << error.what();
      GTEST_SKIP() << error.what();
    }
  }

  std::shared_ptr<Communicator> ranks_;
  const Tensor values_ = random_tensor({3, 50}, 1);
};

TEST_F(CudaCluster, OneRanksSumsAreItsValues) {
  const Tensor own = values_.on(&gpu());
  ranks_->all_reduce(own);
  ranks_->broadcast(own, 0);
  // More buckets than may be in flight at once.
  for (int i = 0; i < 40; ++i) ranks_->start_sums({{{own, 0}}});
  ranks_->advance_sums();
  ranks_->finish_sums();
  EXPECT_TRUE(Identical(own.on_host(), values_));
  EXPECT_EQ(ranks_->split(0)->size(), 1);
}

TEST_F(CudaCluster, OneRankGathersItsOwnPart) {
  for (const Tensor& part : {values_, values_.slice_rows(1, 1)}) {
    const Tensor whole = nan_tensor(part.shape()).on(&gpu());
    ranks_->all_gather(part.on(&gpu()), {0, 50}, whole);
    EXPECT_TRUE(Identical(whole.on_host(), part));
  }
}

}  // namespace
}  // namespace ingot::cuda
