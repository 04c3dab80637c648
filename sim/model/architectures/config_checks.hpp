// What a config says that its architecture does not read, so that none of it passes in silence.
#pragma once

#include "sim/model/config.hpp"
#include "sim/model/model.hpp"

namespace shardsim::model {

/// The mapping with its keys in lower case. Refuses a size that is then there twice.
Value with_plain_keys(const Value& document);

/// Of keys that change memory or time when they are switched on.
void warn_about_unmodelled(const Config& config, Facts& facts);

/// Once `config` has built a model from `settings`: refuses a slip for a size that is absent, and
/// warns of other unread keys that could be meant to matter.
void check_unread(const Value& settings, const Config& config, Facts& facts);

/// Of keys that the scenario set beside a `text_config`, where nothing reads them.
void warn_about_outer_keys(const Value& document, const Config& outer, Facts& facts);

/// Where the class in `architectures` has another head than the usual one, which was built.
void warn_about_class(const Value& document, Facts& facts);

}  // namespace shardsim::model
