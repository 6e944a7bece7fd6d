#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "qat/job/open_model.h"
#include "runtime/encoder.h"
#include "tools/python/bindings.h"

namespace ingot::python {
namespace {

using runtime::Encoder;
using runtime::ReadingOptions;
using Texts = std::vector<std::string>;

std::vector<std::string_view> views_of(const Texts& texts) { return {texts.begin(), texts.end()}; }

Encoder open_encoder(const std::filesystem::path& name, std::optional<int> threads) {
  Observer observer;
  return observer.run([&] {
    const ptq::Job job(machine_of(threads, "cpu"), &observer.of_jobs());
    const runtime::Model model = qat::open_model(name, job);
    require(model.spec().encoder.has_value(), "{} generates text; open it with ingot.Model",
            name.string());
    return Encoder(model, {job.make_backend()});
  });
}

// `work` gets the options, with a progress that Ctrl-C stops.
template <class Work>
auto with_progress(ReadingOptions options, const Work& work) {
  Observer observer;
  return observer.run([&] {
    const ptq::Job job({}, &observer.of_jobs());
    options.progress = job.progress("encoding");
    auto result = work(options);
    options.progress = nullptr;  // Ends that task.
    return result;
  });
}

// The array owns the values.
nb::tuple tuple_of(const runtime::Scores& scores) {
  auto* values = new Tensor(scores.values);
  const nb::capsule owner(values,
                          [](void* tensor) noexcept { delete static_cast<Tensor*>(tensor); });
  const nb::ndarray<nb::numpy, float> array(
      values->data(), {static_cast<size_t>(values->rows()), static_cast<size_t>(values->columns())},
      owner);
  return nb::make_tuple(array, scores.cut_tokens);
}

nb::tuple embed(const Encoder& encoder, const Texts& texts, const ReadingOptions& options) {
  return tuple_of(
      with_progress(options, [&](auto& own) { return encoder.embed(views_of(texts), own); }));
}

nb::tuple classify(const Encoder& encoder, const Texts& texts, const Texts& seconds,
                   const ReadingOptions& options) {
  return tuple_of(with_progress(options, [&](auto& own) {
    return encoder.classify(views_of(texts), views_of(seconds), own);
  }));
}

nb::tuple rerank(const Encoder& encoder, const std::string& query, const Texts& texts,
                 const ReadingOptions& options) {
  return tuple_of(with_progress(
      options, [&](auto& own) { return encoder.rerank(query, views_of(texts), own); }));
}

nb::tuple tag(const Encoder& encoder, const Texts& texts, const ReadingOptions& options) {
  const runtime::Tags tags =
      with_progress(options, [&](auto& own) { return encoder.tag(views_of(texts), own); });
  nb::list all;
  for (const std::vector<runtime::Span>& spans : tags.spans) {
    nb::list own;
    for (const runtime::Span& span : spans)
      own.append(
          nb::make_tuple(span.bytes.begin, span.bytes.end, std::string(span.label), span.score));
    all.append(own);
  }
  return nb::make_tuple(all, tags.cut_tokens);
}

}  // namespace

void bind_encoders(nb::module_& module) {
  nb::class_<ReadingOptions>(module, "ReadingOptions")
      .def(nb::init<int64_t, std::optional<std::string>, std::optional<std::string>>(), nb::arg(),
           nb::arg().none(), nb::arg().none());
  nb::class_<Encoder>(module, "Encoder")
      .def_static("open", open_encoder, nb::arg(), nb::arg().none())
      .def("labels", [](const Encoder& encoder) { return encoder.spec().labels; })
      .def("embed", embed)
      .def("classify", classify)
      .def("rerank", rerank)
      .def("tag", tag);
}

}  // namespace ingot::python
