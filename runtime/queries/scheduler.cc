#include "runtime/queries/scheduler.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/error.h"
#include "runtime/cpu/backend.h"

namespace ingot::runtime {
namespace {

constexpr int64_t kMostPlaces = 1024;
// Fewer tokens are read sooner than they are waited for, or copied.
constexpr int64_t kWorthSharing = 16;

}  // namespace

Scheduler::Scheduler(const Model& model, SchedulerOptions options)
    : model_(model), options_(std::move(options)) {
  require(options_.places >= 1 && options_.places <= kMostPlaces,
          "there are 1 to {} places, not {}", kMostPlaces, options_.places);
  SessionOptions& session = options_.session;
  if (!session.backend) session.backend = cpu::make_backend();
  session.in_fixed_order = true;
  session.context = Session(model_, session).capacity();
  places_.resize(options_.places);
}

int64_t Scheduler::most_bytes() const {
  return options_.places * Session(model_, options_.session).most_bytes();
}

Scheduler::Id Scheduler::add(PreparedQuery query) {
  require(&query.model().data() == &model_.data(),
          "the request is for other weights than the batch");
  const std::lock_guard lock(mutex_);
  entries_.push_back({next_id_, std::move(query)});
  return next_id_++;
}

void Scheduler::cancel(Id id) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, id, &Entry::id);
  if (found != entries_.end()) found->is_cancelled = true;
}

Scheduler::Load Scheduler::load() const {
  const std::lock_guard lock(mutex_);
  return {running_, std::ssize(entries_) - running_};
}

int64_t Scheduler::shared_with(const Place& place, const Entry& entry, bool once_read) {
  const PreparedQuery& query = entry.query;
  if (!place.session || place.session->model().adapter() != query.model().adapter()) return 0;
  // The token before the first that is scored or sampled must be run.
  const auto wanted = std::span(query.prompt())
                          .first(query.prompt().size() - 1 - query.options().scored_prompt_tokens);
  const std::span<const int32_t> held =
      once_read ? place.user->query.prompt()
                : place.session->tokens().first(place.session->read_length());
  return std::ranges::mismatch(wanted, held).in1 - wanted.begin();
}

bool Scheduler::should_wait(const Entry& entry) const {
  // A recurrent state is of use only where it stands, which is seldom where prompts part.
  if (model_.spec().is_recurrent()) return false;
  int64_t now = 0;
  int64_t later = 0;
  for (const Place& place : places_) {
    now = std::max(now, shared_with(place, entry));
    if (place.user != nullptr &&
        place.session->read_length() < std::ssize(place.user->query.prompt()))
      later = std::max(later, shared_with(place, entry, /*once_read=*/true));
  }
  return later >= now + kWorthSharing;
}

Scheduler::Place& Scheduler::prepare_place(const Entry& entry) {
  // Best is a free place whose conversation the query goes on with. Next is the one longest unused.
  const auto merit = [&](const Place& place) {
    const int64_t shared = shared_with(place, entry);
    const bool goes_on = shared > 0 && 2 * shared >= place.session->length();
    return std::tuple(place.user == nullptr, goes_on ? shared : 0, -place.last_user);
  };
  Place& own = *std::ranges::max_element(places_, {}, merit);
  const Place& donor = *std::ranges::max_element(
      places_, {}, [&](const Place& place) { return shared_with(place, entry); });
  const Model& model = entry.query.model();
  if (const int64_t shared = shared_with(donor, entry);
      shared >= shared_with(own, entry) + kWorthSharing && !model_.spec().is_recurrent()) {
    own.session.reset();  // So that the two are never in memory together.
    own.session = donor.session->fork(shared);
  } else if (!own.session || own.session->model().adapter() != model.adapter()) {
    own.session.emplace(model, options_.session);
  }
  return own;
}

void Scheduler::admit(Entry& entry) {
  Place& place = prepare_place(entry);
  Session& session = *place.session;
  session.rewind(shared_with(place, entry));
  entry.reused_tokens = session.read_length();
  entry.generation = generator_.add(
      {&session, std::span(entry.query.prompt()).subspan(session.length()), entry.query.options()});
  entry.is_generating = true;
  entry.place = &place - places_.data();
  place.user = &entry;
  place.last_user = entry.id;
  const std::lock_guard lock(mutex_);
  ++running_;
}

Scheduler::Update Scheduler::update_of(Entry& entry, const Generation& so_far) {
  const size_t bytes = std::exchange(entry.read_bytes, so_far.text.size());
  const size_t logprobs = std::exchange(entry.read_logprobs, so_far.logprobs.size());
  return {entry.id,
          entry.query.read(std::string_view(so_far.text).substr(bytes)),
          {so_far.logprobs.begin() + static_cast<ptrdiff_t>(logprobs), so_far.logprobs.end()}};
}

template <class Work>
void Scheduler::attempt(Entry& entry, std::vector<Update>& updates, const Work& work) {
  try {
    work();
  } catch (const std::exception&) {
    if (entry.is_generating) generator_.cancel(entry.generation);
    updates.push_back({.id = entry.id, .failure = std::current_exception()});
    end(entry);
  }
}

void Scheduler::end(Entry& entry) {
  if (entry.place) places_[*entry.place].user = nullptr;
  const std::lock_guard lock(mutex_);
  if (entry.place) --running_;
  entries_.remove_if([&](const Entry& each) { return &each == &entry; });
}

std::vector<Scheduler::Update> Scheduler::step() {
  std::vector<std::pair<Entry*, bool>> entries;  // Each with whether it is cancelled.
  {
    const std::lock_guard lock(mutex_);
    for (Entry& entry : entries_) entries.emplace_back(&entry, entry.is_cancelled);
  }
  std::vector<Update> updates;
  updates.reserve(entries.size());
  // In order of arrival, so any that leave have made room before a later one asks for it.
  for (const auto& [entry, is_cancelled] : entries) {
    attempt(*entry, updates, [&] {
      if (is_cancelled) fail(ErrorCode::kCancelled, "the request was cancelled");
      if (!entry->place && running_ < options_.places && !should_wait(*entry)) admit(*entry);
    });
  }
  // Those updates would be lost if the generator failed now.
  if (!updates.empty()) return updates;

  std::vector<Generator::Finished> finished = generator_.step();
  for (const auto& [entry, is_cancelled] : entries) {
    if (!entry->place) continue;
    const auto own = std::ranges::find(finished, entry->generation, &Generator::Finished::id);
    entry->is_generating = own == finished.end();
    attempt(*entry, updates, [&] {
      if (entry->is_generating) {
        Update update = update_of(*entry, generator_.so_far(entry->generation));
        if (!update.text.content.empty() || !update.text.reasoning.empty() ||
            !update.logprobs.empty())
          updates.push_back(std::move(update));
        return;
      }
      if (own->failure) std::rethrow_exception(own->failure);
      Update update = update_of(*entry, own->generation);
      AnswerText rest;
      update.answer = entry->query.finish(std::move(own->generation), rest);
      update.answer->reused_tokens = entry->reused_tokens;
      update.text += rest;
      updates.push_back(std::move(update));
      end(*entry);
    });
  }
  return updates;
}

}  // namespace ingot::runtime
