#include "runtime/generator.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/standard_floats.h"
#include "runtime/decoding.h"

namespace ingot::runtime {

Generator::Generator() = default;

Generator::~Generator() {
  for (const auto& request : requests_) request->finish();
}

Generator::Id Generator::add(const Request& request) {
  const StandardFloats mode;
  const Session* session = request.session;
  const Session* draft = request.options.speculation.draft;
  const auto is_taken = [&](const auto& other) { return &other->session() == session; };
  require(session != nullptr && std::ranges::none_of(requests_, is_taken),
          "each request needs a session of its own");
  bool has_two_roles = draft == session;
  for (const auto& other : requests_) {
    const Session& theirs = other->session();
    require(&session->model_.data() == &theirs.model_.data() &&
                session->backend_ == theirs.backend_ && session->shard_ == theirs.shard_,
            "sessions that generate together must share a model and a back end");
    has_two_roles = has_two_roles || draft == &theirs || other->draft() == session;
  }
  require(!has_two_roles, "a session cannot both generate and draft");
  requests_.push_back(std::make_unique<Decoding>(next_id_, request));
  return next_id_++;
}

std::vector<Generator::Finished> Generator::step() {
  const StandardFloats mode;
  ready_.clear();
  batch_.clear();
  ready_.reserve(requests_.size());
  batch_.reserve(requests_.size());
  for (const auto& request : requests_) {
    request->attempt([&] {
      if (!request->read_prompt(requests_.size() == 1)) return;
      batch_.push_back(request->next_pass());
      ready_.push_back(request.get());
    });
  }
  try {
    const auto pass = [this] { run_pass(); };
    if (!ready_.empty()) ready_.front()->session().backend_->run_together(std::cref(pass));
  } catch (...) {
    for (Decoding* request : ready_) request->attempt([] { throw; });
  }
  for (Decoding* request : ready_) request->attempt([&] { request->accept(); });

  std::vector<Finished> finished;
  finished.reserve(std::ranges::count_if(requests_, &Decoding::is_over));
  for (const auto& request : requests_) {
    if (request->is_over()) finished.push_back(request->finish());
  }
  std::erase_if(requests_, std::mem_fn(&Decoding::is_over));
  if (is_idle()) logits_ = {};  // The next requests may have another model or device.
  return finished;
}

void Generator::run_pass() {
  Session& runner = ready_.front()->session();  // Its workspace serves them all.
  int64_t rows = 0;
  for (const Decoding* request : ready_) rows += request->predictions();
  if (ready_.size() == 1) {
    runner.predict(batch_, rows);
    return ready_.front()->choose(runner.logits_);
  }
  if (!logits_ || logits_.rows() < rows) {
    logits_ = Tensor::empty(DType::kF32, {rows, runner.model_.spec().vocabulary},
                            runner.backend_->device());
  }
  Tensor all = logits_.slice_rows(0, rows);
  runner.transformer_.logits(*runner.backend_, runner.last_states(batch_, rows), all);
  for (int64_t first = 0; Decoding* request : ready_) {
    const auto choose = [&] {
      Tensor own = all.slice_rows(first, request->predictions());
      request->choose(own);
    };
    // Only the rank with the head would know of a failure, and the others would wait for its token.
    runner.shard_ ? choose() : request->attempt(choose);
    first += request->predictions();
  }
}

Generator::Requests::const_iterator Generator::find(Id id) const {
  const auto found = std::ranges::find(requests_, id, &Decoding::id);
  if (found == requests_.end()) fail(ErrorCode::kNotFound, "no request {} is running", id);
  return found;
}

const Generation& Generator::so_far(Id id) const { return (*find(id))->so_far(); }

Generation Generator::cancel(Id id) {
  const auto found = find(id);
  Generation generation = (*found)->finish().generation;
  requests_.erase(found);
  if (is_idle()) logits_ = {};
  return generation;
}

}  // namespace ingot::runtime
