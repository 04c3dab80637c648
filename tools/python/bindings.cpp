// shardsim._core. Documents cross as JSON text, so no Python object is touched while the GIL is
// released. shardsim/_core.pyi describes each function.
#include <system_error>

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "sim/api/job.hpp"
#include "sim/api/portable_sweep.hpp"
#include "sim/base/version.hpp"
#include "sim/input/catalogue.hpp"
#include "sim/input/file.hpp"
#include "sim/input/hub_cache.hpp"
#include "sim/input/library.hpp"
#include "sim/input/yaml.hpp"
#include "sim/report/json.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/store/run_file.hpp"

namespace nb = nanobind;

namespace shardsim::python {
namespace {

using Texts = std::vector<std::string>;
using Indices = std::vector<std::uint32_t>;

Value parsed(const std::string& json, const char* argument) {
  return input::parse_yaml_at(json, input::place_of(argument));
}

/// A path stands for the document in that file.
Value document_of(const Value& given) {
  return given.kind() == Value::Kind::text ? input::read_yaml(given.as_text()) : given;
}

/// Lets Ctrl-C end a long search.
void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

importers::ScenarioSources sources_of(const Value& given) {
  const Value& scenario = given.at("scenario");
  const bool is_path = scenario.kind() == Value::Kind::text;
  return {.document = is_path ? Value() : scenario,
          .accelerate = given.at(keys::accelerate),
          .deepspeed = given.at(keys::deepspeed),
          .launch = given.at(keys::launch),
          .model = given.at("model"),
          .cluster = given.at("cluster"),
          .requirements = given.get("requirements"),
          .settings = given.at("set").entries(),
          .file = is_path ? scenario.as_text() : ""};
}

/// An api::Job whose arguments and results are JSON text.
class Job {
 public:
  explicit Job(const std::string& json) : job_(sources_of(parsed(json, "argument")), library_) {}

  [[nodiscard]] std::string document() const { return report::to_json(job_.document()); }

  [[nodiscard]] nb::bytes run(bool fold, bool timelines, const std::string& hdf5,
                              const std::string& trace) const {
    std::string image;
    {
      const nb::gil_scoped_release no_gil;
      const auto [run, summary] = job_.run({fold, timelines, {"output", hdf5}, {"trace", trace}});
      image = store::run_image(run, summary);
    }
    return nb::bytes(image.data(), image.size());
  }

  [[nodiscard]] std::string advise() const { return report::to_json(to_value(job_.advise())); }

  [[nodiscard]] std::string largest(const std::string& what) const {
    const Value asked = parsed(what, "what");
    return report::to_json(study::asks_for_model(asked) ? to_value(job_.largest_models())
                                                        : to_value(job_.largest(asked)));
  }

  [[nodiscard]] Texts plan(const std::string& json, const std::string& hdf5,
                           const std::string& csv) const {
    Value options = parsed(json, "argument");
    if (const Value* prices = options.find("prices")) {
      options = options.with("prices", document_of(*prices));
    }
    const auto progress = [](std::size_t, std::size_t) { check_signals(); };
    return job_.plan(options, {"output", hdf5}, {"csv", csv}, progress).warnings;
  }

  /// `workers`, unless it is None, takes a packed sweep and points, and yields (position, row).
  [[nodiscard]] Texts sweep(const std::string& vary, const std::string& hdf5,
                            const std::string& csv, bool timelines, bool resume, int jobs,
                            nb::handle workers) const {
    const study::Sweep all =
        job_.sweep(parsed(vary, "vary").entries(), {{"output", hdf5}, {"csv", csv}});
    Texts warnings = all.warnings();
    api::SweepOptions options{
        .files = {hdf5, csv, timelines, [&](const std::string& text) { warnings.push_back(text); }},
        .resume = resume,
        .jobs = jobs,
        .on_progress = [](std::size_t) { check_signals(); }};
    if (!workers.is_none()) {
      options.run_elsewhere = [&](const Indices& indices, const api::DeliverRow& deliver) {
        run_on(workers, all, indices, deliver);
      };
    }
    const api::SweepOutcome outcome = api::run_sweep(all, library_, options);
    warnings.insert(warnings.end(), outcome.warnings.begin(), outcome.warnings.end());
    return warnings;
  }

 private:
  void run_on(nb::handle workers, const study::Sweep& all, const Indices& indices,
              const api::DeliverRow& deliver) const {
    const std::string packed = api::pack_sweep(all, library_);
    Texts points;
    points.reserve(indices.size());
    for (const std::uint32_t index : indices)
      points.push_back(api::pack_point(all, index, library_));
    const nb::gil_scoped_acquire gil;
    for (const nb::handle finished : workers(packed, points)) {
      deliver(indices.at(nb::cast<std::size_t>(finished[0])),
              parsed(nb::cast<std::string>(finished[1]), "row"));
    }
  }

  input::StandardLibrary library_;
  api::Job job_;
};

bool is_absent_hub_model(const std::string& name) {
  return input::is_hub_id(name) && !input::cached_hub_config(name) &&
         std::ranges::count(input::catalogue_ids(), name) == 0;
}

bool resembles_catalogue_model(const std::string& name) {
  return input::catalogue_config(name).has_value();
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    PyErr_SetString(nb::module_::import_("shardsim.errors").attr("InputError").ptr(), error.what());
  } catch (const std::system_error& error) {
    PyErr_SetString(PyExc_OSError, error.what());
  }
}

}  // namespace
}  // namespace shardsim::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  using namespace shardsim::python;
  const nb::call_guard<nb::gil_scoped_release> no_gil;
  nb::register_exception_translator(translate);
  module.attr("__version__") = shardsim::version();

  module.def("is_absent_hub_model", &is_absent_hub_model);
  module.def("resembles_catalogue_model", &resembles_catalogue_model);
  module.def("simulate_points", &shardsim::api::simulate_packed, no_gil);
  nb::class_<Job>(module, "Job")
      .def(nb::init<const std::string&>())
      .def("document", &Job::document)
      .def("run", &Job::run)
      .def("advise", &Job::advise, no_gil)
      .def("largest", &Job::largest, no_gil)
      .def("plan", &Job::plan, no_gil)
      .def("sweep", &Job::sweep, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none(), no_gil);
}
