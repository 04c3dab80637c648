// A sweep's scenario packed with the files that it names, for workers on other machines.
#pragma once

#include "sim/study/sweep.hpp"

namespace shardsim::python {

/// A mapping of `base`, the sweep's scenario, and `files`, the documents behind its paths.
Value pack(const study::Sweep& sweep, const Library& library);

/// `study::simulate_point` for each of `points`, reading no file that the parcel holds.
Value::List simulate_packed(const Value& parcel, const Value::List& points);

}  // namespace shardsim::python
