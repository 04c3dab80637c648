#include "sim/program/builder.hpp"

namespace shardsim::program {

GroupId Builder::group(const std::string& name, int stride, int size) {
  for (std::size_t i = 0; i < program_.groups.size(); ++i) {
    const Group& group = program_.groups[i];
    if (group.stride == stride && group.size == size && group.name == name) return GroupId(i);
  }
  return append<GroupId>(program_.groups, Group{name, stride, size});
}

}  // namespace shardsim::program
