#pragma once

#include "sim/base/library.hpp"
#include "sim/import/translation.hpp"
#include "sim/software/software.hpp"

namespace shardsim::importers {

/// What the scenario keys of these names hold. Any may be null.
struct Imports {
  Value accelerate, deepspeed, launch, recipe;
  Software software;  ///< Whose defaults the tools have.
  FileTexts texts;    ///< Files that have been read already, or that a patch replaces.
};

/// A configuration or recipe that `imports` names replaces one that the launch command or the
/// accelerate file points to.
Translation translate(const Imports& imports, const Library& library);

/// Whether `document` is some tool's recipe.
bool is_recipe(const Value& document, const Library& library);

}  // namespace shardsim::importers
