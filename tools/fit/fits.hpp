// The fits behind topologies/constants. docs/accuracy.md gives the commands.
#pragma once

#include "sim/input/library.hpp"
#include "sim/study/calibrate/fit.hpp"

namespace shardsim::fit {

/// The built-in library with one constants file replaced.
class Overlay final : public Library {
 public:
  Overlay(std::string file, Value document)
      : file_(std::move(file)), document_(std::move(document)) {}

  [[nodiscard]] std::vector<std::string> names(PresetKind kind) const override;
  [[nodiscard]] std::optional<Value> preset(PresetKind kind, std::string_view name) const override;
  [[nodiscard]] Value resolve(PresetKind kind, const Value& reference) const override;
  [[nodiscard]] Value traced(const Value& request, const Value& unknown) const override {
    return input::standard_library().traced(request, unknown);
  }

 private:
  std::string file_;
  Value document_;
};

/// Collects the knobs of one file. Each starts at its value in base.yaml.
class Knobs {
 public:
  explicit Knobs(const std::vector<study::Experiment>& experiments);

  /// Frees `name` for all hardware, and then for each scope of the given sections that an
  /// experiment reaches, tied to the scope above it. A spread of 0 skips its level.
  struct Spreads {
    double all = 0, architecture = 0, gpu = 0, network = 0;
  };
  /// `informs` says which timings bear on the constant; all do if it is null.
  void add(const std::string& name, const Spreads& spreads,
           bool (*informs)(const study::Timing&) = nullptr);

  /// A fit that writes the constants file `file`.
  [[nodiscard]] study::Fit fit(const std::string& file) const;

 private:
  const std::vector<study::Experiment>& experiments_;
  std::vector<std::vector<std::string>> scopes_;
  std::vector<study::Knob> knobs_;
};

/// Replaces `folder`/`file`.yaml.
void write_constants(const std::string& folder, const std::string& file, const std::string& comment,
                     const Value& document);

// Each reads measurements, writes its files into `folder` and prints its errors.
void fit_kernels(const std::string& table, const std::string& folder);
void fit_collectives(const std::string& table, const std::string& folder);
void fit_runs(const std::vector<std::string>& case_files, const std::string& folder);

}  // namespace shardsim::fit
