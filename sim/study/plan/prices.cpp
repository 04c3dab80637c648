#include "sim/study/plan/prices.hpp"

#include "sim/base/text.hpp"

namespace shardsim::study {

Prices::Prices(Value document) : document_(std::move(document)) {
  if (document_.is_null()) return;
  document_.allow_only({"currency", "example", "per_gpu_hour", "per_node_hour"});
  const Value* currency = document_.find("currency");
  currency_ = currency ? currency->as_text() : "USD";
  const Value* example = document_.find("example");
  examples_ = example && example->as_bool();
  for (const bool by_node : {false, true}) {
    const Value* list = document_.find(by_node ? "per_node_hour" : "per_gpu_hour");
    if (!list || list->is_null()) continue;
    for (const auto& [name, price] : list->entries()) {
      for (const auto& earlier : rates_) {
        if (!same_name(earlier.first, name)) continue;
        throw InputError(price.where(), "{} has two prices; keep one", excerpt(name));
      }
      rates_.emplace_back(name, Rate{price.as_real(0, 1e12), by_node});
    }
  }
}

Prices::Rate Prices::rate(const std::vector<std::string>& names) const {
  if (document_.is_null()) return {};
  for (const std::string& name : names) {
    for (const auto& [priced, rate] : rates_) {
      if (same_name(priced, name)) return rate;
    }
  }
  throw InputError({.source = document_.where().source},
                   "there is no price for {}; add it under per_node_hour, or {} under per_gpu_hour",
                   excerpt(names.front()), excerpt(names.back()));
}

}  // namespace shardsim::study
