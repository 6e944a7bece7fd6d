#include "ptq/job/encoder_job.h"

#include "core/testing.h"
#include "runtime/cpu/backend.h"

namespace ingot::ptq {
namespace {

TEST(EncoderWindows, KeepTheTypesOfAPair) {
  const auto backend = cpu::make_backend();
  const runtime::Encoder encoder(runtime::Model::open("testdata/encoders/bert_rerank"), {backend});
  QuantizeOptions options;
  set_encoder_windows({encoder, 0}, {{Example{{"Where is it?", "On the barge."}}}}, 512, 0, 0,
                      options);
  const WindowGroup group = options.groups().at(0);
  const runtime::FramedText read = encoder.read_pair("Where is it?", "On the barge.");
  EXPECT_EQ(group.tokens, read.tokens);
  ASSERT_EQ(group.types, read.types);
  ASSERT_EQ(group.types.back(), 1);

  // Only the second text's streams depend on them.
  runtime::Workspace workspace;
  const runtime::Transformer& transformer = encoder.model().transformer();
  const Tensor typed =
      transformer.embed(*backend, group.tokens, group.lengths, workspace, group.types).front();
  const Tensor plain = transformer.embed(*backend, group.tokens, group.lengths, workspace).front();
  for (int64_t i = 0; i < typed.rows(); ++i)
    EXPECT_EQ(std::equal(typed.row(i), typed.row(i + 1), plain.row(i)), group.types[i] == 0) << i;
}

}  // namespace
}  // namespace ingot::ptq
