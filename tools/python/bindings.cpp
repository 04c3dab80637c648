// shardsim._core. Documents cross as JSON text, so no Python object is touched while the GIL is
// released. shardsim/_core.pyi describes each function.
#include <system_error>

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "sim/base/version.hpp"
#include "sim/input/file.hpp"
#include "sim/input/hub_cache.hpp"
#include "sim/input/library.hpp"
#include "sim/input/load.hpp"
#include "sim/input/yaml.hpp"
#include "sim/output/atomic_file.hpp"
#include "sim/output/destinations.hpp"
#include "sim/output/json.hpp"
#include "sim/output/plan_report.hpp"
#include "sim/output/run_file.hpp"
#include "sim/output/sweep_files.hpp"
#include "sim/output/trace.hpp"
#include "sim/study/advise/advise.hpp"
#include "sim/study/evaluate.hpp"
#include "tools/python/parcel.hpp"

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

/// A scenario with the arguments that amend it, and the files read for it.
class Job {
 public:
  explicit Job(const std::string& json) {
    const Value given = parsed(json, "argument");
    settings_ = given.at("set").entries();
    document_ = input::load_scenario({.document = document_of(given.at("scenario")),
                                      .accelerate = given.at("accelerate"),
                                      .deepspeed = given.at("deepspeed"),
                                      .launch = given.at("launch"),
                                      .model = given.at("model"),
                                      .cluster = given.at("cluster"),
                                      .settings = settings_},
                                     library_);
  }

  [[nodiscard]] std::string document() const { return output::to_json(document_); }

  [[nodiscard]] nb::bytes run(bool fold, bool timelines, const std::string& hdf5,
                              const std::string& trace) const {
    std::string image;
    {
      const nb::gil_scoped_release no_gil;
      check_outputs({{"output", hdf5}, {"trace", trace}});
      const analysis::Run run = study::evaluate(document_, library_, {fold, timelines});
      image = output::run_image(run, analysis::summarize(run));
      if (!hdf5.empty()) output::write_file(hdf5, image);
      if (!trace.empty()) output::write_trace(trace, run);
    }
    return nb::bytes(image.data(), image.size());
  }

  [[nodiscard]] std::string advise() const {
    return output::to_json(to_value(study::advise(document_, library_)));
  }

  [[nodiscard]] std::string largest(const std::string& what) const {
    return output::to_json(to_value(study::largest(document_, parsed(what, "what"), library_)));
  }

  [[nodiscard]] Texts plan(const std::string& json, const std::string& hdf5,
                           const std::string& csv) const {
    Value options = parsed(json, "argument");
    if (const Value* prices = options.find("prices")) {
      options = options.with("prices", document_of(*prices));
    }
    check_outputs({{"output", hdf5}, {"csv", csv}}, options);
    const study::Plan found =
        study::plan(document_, study::read_plan_request(options, settings_), library_,
                    [](std::size_t, std::size_t) { check_signals(); });
    output::save_plan(found, hdf5, csv);
    return found.warnings;
  }

  /// `farm`, unless it is None, takes a parcel and points, and yields (position, row).
  [[nodiscard]] Texts sweep(const std::string& vary, const std::string& hdf5,
                            const std::string& csv, bool timelines, bool resume, int jobs,
                            nb::handle farm) const {
    const Value varied = parsed(vary, "vary");
    const study::Sweep all(document_, varied.entries(), settings_);
    check_outputs({{"output", hdf5}, {"csv", csv}}, varied);
    Texts warnings = all.warnings();
    output::SweepOptions options{
        .hdf5 = hdf5,
        .csv = csv,
        .timelines = timelines,
        .resume = resume,
        .jobs = jobs,
        .on_progress = [](std::size_t) { check_signals(); },
        .on_notice = [&warnings](const std::string& text) { warnings.push_back(text); }};
    if (!farm.is_none()) {
      options.farm_out = [&](const Indices& indices, const output::DeliverRow& deliver) {
        farm_out(farm, all, indices, deliver);
      };
    }
    const output::SweepOutcome outcome = output::run_sweep(all, library_, options);
    warnings.insert(warnings.end(), outcome.warnings.begin(), outcome.warnings.end());
    return warnings;
  }

 private:
  /// `also_read` holds the inputs beside the scenario.
  void check_outputs(std::vector<output::Destination> files, const Value& also_read = {}) const {
    std::erase_if(files, [](const output::Destination& file) { return file.path.empty(); });
    if (files.empty()) return;
    output::check_destinations(files,
                               output::files_behind(Value::list({document_, also_read}), library_));
  }

  void farm_out(nb::handle farm, const study::Sweep& all, const Indices& indices,
                const output::DeliverRow& deliver) const {
    const std::string parcel = output::to_json(pack(all, library_));
    Texts points;
    points.reserve(indices.size());
    for (const std::uint32_t index : indices) points.push_back(output::to_json(all.point(index)));
    const nb::gil_scoped_acquire gil;
    for (const nb::handle finished : farm(parcel, points)) {
      deliver(indices.at(nb::cast<std::size_t>(finished[0])),
              parsed(nb::cast<std::string>(finished[1]), "row"));
    }
  }

  input::StandardLibrary library_;
  Value document_;
  Value::Map settings_;
};

Texts simulate_points(const std::string& parcel, const Texts& points) {
  const Value packed = parsed(parcel, "scenario");
  const PackedLibrary library(packed.at("files"));
  Texts rows;
  rows.reserve(points.size());
  for (const std::string& point : points) {
    rows.push_back(
        output::to_json(study::simulate_point(packed.at("base"), parsed(point, "vary"), library)));
  }
  return rows;
}

bool is_absent_hub_model(const std::string& name) {
  return input::is_hub_id(name) && !input::cached_hub_config(name);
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
  module.def("simulate_points", &simulate_points, no_gil);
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
