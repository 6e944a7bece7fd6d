#include "core/cluster/exchange.h"
#include "core/cluster/mesh.h"
#include "core/cluster/ranks_testing.h"
#include "core/quant/grids.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;
using ::testing::ElementsAre;

// Small whole numbers, whose sums are exact in any order.
Tensor counting(int64_t rows, int64_t columns, int factor) {
  Tensor values = Tensor::empty(DType::kF32, {rows, columns});
  float* target = values.data();
  for (int64_t i = 0, end = values.size(); i < end; ++i)
    target[i] = static_cast<float>(i % 1009 * factor);
  return values;
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.address(), b.address(), a.byte_size()) == 0;
}

class Collectives : public ::testing::TestWithParam<int> {
 protected:
  // The longer one is more pieces than are in flight at once, and ends in part of one.
  const std::vector<int64_t> lengths_ = {1, 4'500'001};
  const int triangle_ = GetParam() * (GetParam() + 1) / 2;
};

TEST_P(Collectives, AllReduceAndBroadcastReachEveryRank) {
  on_ranks(GetParam(), [&](const auto& ranks) {
    for (const int64_t length : lengths_) {
      Tensor values = counting(2, length / 2 + 1, ranks->rank() + 1);
      ranks->all_reduce(values);
      EXPECT_TRUE(same_bytes(values, counting(2, length / 2 + 1, triangle_)));
      values = counting(2, length / 2 + 1, ranks->rank() + 1);
      ranks->broadcast(values, ranks->size() - 1);
      EXPECT_TRUE(same_bytes(values, counting(2, length / 2 + 1, ranks->size())));
    }
  });
}

TEST_P(Collectives, SumsEndInTheirRoots) {
  on_ranks(GetParam(), [&](const auto& ranks) {
    std::vector<Communicator::Sum> sums;
    for (int i = 0; i < 5; ++i) {
      sums.push_back({counting(1, i == 2 ? lengths_[1] : 7, ranks->rank() + 1), i % ranks->size()});
      ranks->start_sums({&sums.back(), 1});
    }
    ranks->finish_sums();
    for (const auto& [values, root] : sums)
      EXPECT_TRUE(root != ranks->rank() ||
                  same_bytes(values, counting(1, values.size(), triangle_)));
  });
}

TEST_P(Collectives, AllGatherSetsUnevenPartsSideBySide) {
  on_ranks(GetParam(), [&](const auto& ranks) {
    for (const auto& [rows, columns] : {std::pair(1, 7), {5, 2}, {1500, 1001}}) {
      const Tensor expected = counting(rows, columns, 1);
      const Cuts cuts = even_cuts(columns, ranks->size());
      const int64_t first = cuts[ranks->rank()];
      Tensor own = Tensor::empty(DType::kF32, {rows, cuts[ranks->rank() + 1] - first});
      for (int row = 0; row < rows; ++row)
        std::copy_n(expected.row(row) + first, own.columns(), own.data() + row * own.columns());
      const Tensor whole = nan_tensor({rows, columns});
      ranks->all_gather(own, cuts, whole);
      EXPECT_TRUE(same_bytes(whole, expected)) << rows << " x " << columns;
    }
  });
}

TEST_P(Collectives, PlainValuesOfAnyNumberAreGathered) {
  on_ranks(GetParam(), [&](const auto& ranks) {
    const std::vector<std::string> all = gather_bytes(*ranks, std::string(ranks->rank(), 'x'));
    ASSERT_EQ(std::ssize(all), ranks->size());
    for (size_t rank = 0; rank < all.size(); ++rank) EXPECT_EQ(all[rank], std::string(rank, 'x'));
    EXPECT_EQ(sum_over(*ranks, ranks->rank() + 1), triangle_);
    EXPECT_EQ(as_first_rank(*ranks, ranks->rank() + 7), 7);
  });
}

INSTANTIATE_TEST_SUITE_P(Ranks, Collectives, ::testing::Range(1, kTestRanks + 1));

TEST(Exchange, WeightsArriveInTheirOwnForm) {
  ThreadPool threads(1);
  const Tensor values = random_tensor({19, 64}, 0);
  const PackedMatrix packed =
      PackedMatrix::quantize(values, Scheme::preset("int4wo").linear.weights, threads);
  const auto read = [](const Weight& weight) {
    Tensor rows = nan_tensor({19, 64});
    weight.read_rows(0, 19, rows.data());
    return rows;
  };
  on_ranks(2, [&](const auto& ranks) {
    for (const Weight& sent : {Weight(values.to(DType::kBf16)), Weight(packed),
                               Weight(PackedMatrix::quantize(
                                   values, grids::symmetric(NumberFormat::kNf4, 32), threads))}) {
      const bool sends = ranks->rank() == 1;
      if (sends) send_weight(*ranks, sent, 0);
      for (const Weight& received :
           {sends ? sent : receive_weight(*ranks, 1),
            broadcast_weight(*ranks, sends ? sent : Weight(), 1, nullptr)}) {
        EXPECT_EQ(received.byte_size(), sent.byte_size());
        EXPECT_TRUE(Identical(read(received), read(sent)));
      }
    }
  });
}

TEST(Exchange, CutsAreEvenAndFallBetweenUnits) {
  EXPECT_THAT(even_cuts(7, 3), ElementsAre(0, 3, 5, 7));
  EXPECT_THAT(even_cuts(100, 3, 32), ElementsAre(0, 64, 96, 100));
  EXPECT_THAT(even_cuts(1, 3), ElementsAre(0, 1, 1, 1));
}

TEST(Mesh, PartsAreNeighboursAndEveryRankHasOnePlace) {
  on_ranks(4, [&](const auto& ranks) {
    const Mesh both = Mesh::of(ranks, 2, 2);
    EXPECT_EQ(both.replicas->size(), 1);
    EXPECT_EQ(both.stages->rank() * 2 + both.parts->rank(), ranks->rank());
    const Mesh copies = Mesh::of(ranks, 2, 1);
    EXPECT_EQ(copies.replicas->rank() * 2 + copies.stages->rank(), ranks->rank());
    EXPECT_EQ(sum_over(*copies.own_stage, ranks->rank()), ranks->rank() % 2 == 0 ? 2 : 4);
    EXPECT_THAT([&] { Mesh::of(ranks, 3, 1); }, FailsWith(ErrorCode::kInvalidArgument, "4 ranks"));
  });
}

}  // namespace
}  // namespace ingot
