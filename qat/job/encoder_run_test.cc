#include "core/io/file.h"
#include "qat/job/job_testing.h"

namespace ingot::testing {
namespace {

// By the loss.
class EncoderJobs : public Jobs, public ::testing::WithParamInterface<qat::Loss> {
 protected:
  EncoderJobs() {
    std::string records = "text,label\n";
    for (int i = 0; i < 50; ++i)
      records += format("Bar {} is {},{}\n", i, i % 2 == 0 ? "hot" : "cold", i % 2);
    write_file(folder_ / "data.csv", records);
    request_ = {.model = "testdata/encoders/mpnet_embed",
                .output = folder_ / "m.ingot",
                .data = folder_ / "data.csv",
                .loss = GetParam(),
                .steps = 7,
                .batch = 16,
                .calibration_windows = 4};
    if (GetParam() == qat::Loss::kKl) request_.own_text = 0.4;
  }
};

TEST_P(EncoderJobs, ResumeToTheBitsOfAnUnbrokenRun) {
  qat::run(request_, job_);
  const std::string unbroken = read_file(request_.output);
  std::filesystem::remove(request_.output);
  request_.checkpoint = folder_ / "kept";
  recorder_.stopped_task = "training";
  EXPECT_THAT([&] { qat::run(request_, job_); }, FailsWith(ErrorCode::kCancelled, "--resume"));
  request_.resume = true;
  request_.loss.reset();
  EXPECT_EQ(qat::run(request_).state.history_size(), 8);
  EXPECT_EQ(read_file(request_.output), unbroken);

  write_file(folder_ / "data.csv", "text,label\na,x\nb,y\n");
  EXPECT_THAT([&] { qat::run(request_); },
              FailsWith(ErrorCode::kInvalidArgument, "with other --data"));
}

INSTANTIATE_TEST_SUITE_P(Losses, EncoderJobs,
                         ::testing::Values(qat::Loss::kKl, qat::Loss::kCrossEntropy));

}  // namespace
}  // namespace ingot::testing
