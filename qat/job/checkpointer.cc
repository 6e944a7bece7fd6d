#include "qat/job/checkpointer.h"

#include <sys/file.h>

#include "core/cluster/exchange.h"
#include "core/io/file.h"
#include "qat/checkpoint.h"

namespace ingot::qat {
namespace {

namespace fs = std::filesystem;

constexpr double kFewestSecondsBetweenCheckpoints = 10;
constexpr double kTimeBetweenCheckpointsPerWrite = 20;
constexpr const char* kUnfinished = "unfinished";

// The first of unfinished, unfinished-2 and so on that holds no other run's checkpoint.
fs::path free_folder_in(const fs::path& folder) {
  fs::path found = folder / kUnfinished;
  for (int number = 2; is_checkpoint(found); ++number)
    found = folder / format("{}-{}", kUnfinished, number);
  return found;
}

}  // namespace

std::vector<Descriptor> own_checkpoint_folder(const fs::path& folder) {
  std::vector<Descriptor> locks;
  // A run that goes on in a folder's `unfinished` shares it with any new run on that folder.
  const fs::path whole = fs::weakly_canonical(fs::absolute(folder));
  for (const fs::path& owned :
       {whole,
        whole.filename().string().starts_with(kUnfinished) ? whole.parent_path() : fs::path()}) {
    const Descriptor& lock =
        locks.emplace_back(open(owned.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    // A folder that is missing is reported where it is read.
    if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      fail(ErrorCode::kIo, "another run is using --checkpoint {}; give each run its own folder",
           folder.string());
  }
  return locks;
}

Checkpointer::Checkpointer(const Request& request, const ptq::Job& job, Communicator& ranks,
                           int64_t resumed_step, bool raises_rates)
    : request_(request), job_(job), ranks_(ranks), folder_(request.checkpoint.value_or("")) {
  if (request.resume) saved_step_ = resumed_step_ = resumed_step;
  if (const fs::path other = fs::path(folder_) / kUnfinished; is_wanted() && is_checkpoint(other)) {
    job.note(format(
        "{0} holds a later run that did not finish. To go on from that one, give --checkpoint {0} "
        "--resume.",
        other.string()));
  }
  const bool spares = request.resume ? raises_rates : is_wanted() && is_checkpoint(folder_);
  if (!as_first_rank(ranks, spares)) return;
  const std::string earlier =
      std::exchange(folder_, gather_bytes(ranks, free_folder_in(folder_).string()).front());
  job.note(format(
      "{} holds a checkpoint, which this run replaces if it finishes; until then its own go to "
      "{}.{}",
      earlier, folder_, request.resume ? "" : " To go on from the earlier one, add --resume."));
}

void Checkpointer::follow(std::function<Position()> position, Writer write) {
  position_ = std::move(position);
  write_ = std::move(write);
  since_turn_ = {};
}

bool Checkpointer::take_turn() {
  const Position step = position_();
  const double pause =
      std::max(kFewestSecondsBetweenCheckpoints, kTimeBetweenCheckpointsPerWrite * save_seconds_);
  const bool is_time = step && request_.checkpoint_every ? *step % *request_.checkpoint_every == 0
                                                         : since_turn_.seconds() >= pause;
  if (!as_first_rank(ranks_, is_wanted() && (!step || saved_step_ != step) && is_time))
    return false;
  since_turn_ = {};
  return true;
}

void Checkpointer::save_in_passing() {
  const std::string failure = save_unfinished();
  if (!failure.empty() && !std::exchange(has_warned_, true))
    job_.note(format("A checkpoint is skipped, and the run goes on: {}.", failure));
}

void Checkpointer::fail_interrupted(const std::string& place) {
  if (const std::string failure = save_unfinished(); !failure.empty())
    fail(ErrorCode::kIo, "interrupted after {}, and {}", place, failure);
  fail(ErrorCode::kCancelled, "interrupted after {}; add {} to go on from {}", place,
       how_to_resume(), folder_);
}

std::string Checkpointer::save_finished() {
  const std::string interim = folder_;
  const bool has_interim = saved_step_ && interim != request_.checkpoint;
  std::string failure = save_in(request_.checkpoint.value_or(""));
  if (failure.empty() && has_interim && ranks_.rank() == 0) {
    std::error_code ignored;  // It costs only room.
    fs::remove(checkpoint_file(interim), ignored);
    fs::remove(interim, ignored);
  }
  return failure;
}

std::string Checkpointer::way_back() const {
  if (!saved_step_) return "";
  if (resumed_step_ && folder_ != request_.checkpoint)
    return format(", from the start or with --resume: {} keeps step {}",
                  request_.checkpoint.value_or(""), *resumed_step_);
  return format(", from the start or with {}: {} keeps step {}", how_to_resume(), folder_,
                *saved_step_);
}

std::string Checkpointer::how_to_resume() const {
  return folder_ == request_.checkpoint ? "--resume" : format("--checkpoint {} --resume", folder_);
}

// An interrupt waits for this, since the whole run's work hangs on it.
std::string Checkpointer::save_in(const std::string& folder) {
  const Stopwatch watch;
  const ptq::JobObserver::Meter show = job_.meter("checkpoint");
  std::string failure;
  try {
    write_(folder, [&](int64_t done, int64_t total) { show(done, total, ""); });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kIo && error.code() != ErrorCode::kNotFound &&
        error.code() != ErrorCode::kOutOfMemory)
      throw;
    failure = error.what();
  } catch (const std::bad_alloc&) {
    if (ranks_.size() > 1) throw;  // The others may be left in the middle of sending.
    failure = "out of memory";
  }
  // This also keeps any rank from ending the job while it is being written.
  failure = gather_bytes(ranks_, failure).front();
  if (failure.empty()) saved_step_ = position_().value_or(0);
  save_seconds_ = watch.seconds();
  since_turn_ = {};
  return failure;
}

}  // namespace ingot::qat
