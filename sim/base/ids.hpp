// An id is an `enum class X : std::uint32_t {}` that indexes one table and converts to nothing.
#pragma once

#include <cstddef>
#include <type_traits>

namespace shardsim {

template <typename Id>
  requires std::is_enum_v<Id>
constexpr std::size_t index(Id id) {
  return static_cast<std::size_t>(id);
}

/// The id that names nothing.
template <typename Id>
inline constexpr Id no = static_cast<Id>(static_cast<std::underlying_type_t<Id>>(-1));

/// Appends `item` and gives its id.
template <typename Id, typename Table, typename Item>
Id append(Table& table, Item&& item) {
  table.push_back(static_cast<Item&&>(item));
  return static_cast<Id>(table.size() - 1);
}

}  // namespace shardsim
