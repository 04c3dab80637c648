#include "sim/model/autograd/repeat.hpp"

#include <span>
#include <utility>

namespace shardsim::model {
namespace {

/// Units are numbered in layer order. Traced: 0, the pattern 1, and 2. Expanded: 0, the pattern's
/// instances 1 to copies + 1, and copies + 2.
class Expansion {
 public:
  Expansion(Tape& tape, const Repeat& repeat, const std::vector<Window>& windows)
      : tape_(tape), repeat_(repeat), windows_(windows), places_(tape.tensors.size()) {}

  bool run() {
    if (!locate_tensors()) return false;
    copy_tensors();
    tape_.forward = expand(tape_.forward, false);
    tape_.backward = expand(tape_.backward, true);
    return consistent_;
  }

 private:
  /// The window and traced unit that allocate a tensor, and its rank among the unit's tensors.
  struct Place {
    int window = -1, unit = 0;
    std::uint32_t ordinal = 0;
  };

  static const Mark& start(const Window& window, int unit) {
    return window.marks[window.backward ? 2 - unit : unit];
  }
  static std::uint32_t tensors_per_unit(const Window& window) {
    return window.marks[1].tensors - window.marks[0].tensors;
  }

  bool locate_tensors() {
    for (int w = 0; w < std::ssize(windows_); ++w) {
      const Window& window = windows_[w];
      const auto& marks = window.marks;
      for (int i = 1; i < 3; ++i)
        if (marks[i + 1].tensors - marks[i].tensors != tensors_per_unit(window) ||
            marks[i + 1].events - marks[i].events != marks[1].events - marks[0].events)
          return false;
      for (int unit = 0; unit < 3; ++unit)
        for (std::uint32_t i = 0; i < tensors_per_unit(window); ++i)
          places_[start(window, unit).tensors + i] = {w, unit, i};
    }
    return true;
  }

  void copy_tensors() {
    std::size_t added = 0;
    for (const Window& window : windows_) added += tensors_per_unit(window);
    tape_.tensors.reserve(tape_.tensors.size() + added * repeat_.copies);
    for (const Window& window : windows_) {
      first_copies_.push_back(tape_.tensors.size());
      for (int copy = 1; copy <= repeat_.copies; ++copy)
        for (std::uint32_t i = 0; i < tensors_per_unit(window); ++i) {
          TapeTensor tensor = tape_.tensors[start(window, 1).tensors + i];
          tensor.module = ModuleId{shift_module(static_cast<std::uint32_t>(tensor.module), copy)};
          tape_.tensors.push_back(tensor);
        }
    }
  }

  [[nodiscard]] std::uint32_t shift_module(std::uint32_t id, int copy) const {
    return id - repeat_.first_module < repeat_.modules ? id + copy * repeat_.modules : id;
  }
  [[nodiscard]] std::uint32_t shift_parameter(std::uint32_t id, int copy) const {
    return id - repeat_.first_parameter < repeat_.parameters ? id + copy * repeat_.parameters : id;
  }

  /// The tensor that plays the same part `shift` units further on.
  std::uint32_t shift_tensor(std::uint32_t id, int shift) {
    const Place& place = places_[id];
    if (place.window < 0) {
      consistent_ = false;  // Only its own unit or a neighbour may free it, or hand it over.
      return id;
    }
    const Window& window = windows_[place.window];
    const int unit = place.unit + shift;
    if (unit <= 1) return start(window, unit).tensors + place.ordinal;
    if (unit == repeat_.copies + 2) return start(window, 2).tensors + place.ordinal;
    return first_copies_[place.window] + (unit - 2) * tensors_per_unit(window) + place.ordinal;
  }

  /// Of the pattern's instance number `copy`.
  Event instance(Event event, int copy) {
    switch (event.action) {
      case Action::alloc:
      case Action::free:
        event.subject = shift_tensor(event.subject, copy);
        break;
      case Action::enter:
      case Action::exit:
        event.subject = shift_module(event.subject, copy);
        break;
      case Action::gradient:
        event.subject = shift_parameter(event.subject, copy);
        if (event.tensor != no<TensorId>)
          event.tensor = TensorId{shift_tensor(index(event.tensor), copy)};
        break;
      default:
        break;
    }
    return event;
  }

  [[nodiscard]] bool frees_patterns_tensor(const Event& event) const {
    return event.action == Action::free && places_[event.subject].unit == 1;
  }

  void append_unit(std::span<const Event> events, int unit, bool backward) {
    if (unit == 1) {
      for (int i = 0; i <= repeat_.copies; ++i)
        for (const Event& event : events)
          out_.push_back(instance(event, backward ? repeat_.copies - i : i));
      return;
    }
    // The neighbours touch the instance next to them.
    for (const Event& event : events)
      out_.push_back(unit == 2 && frees_patterns_tensor(event) ? instance(event, repeat_.copies)
                                                               : event);
  }

  /// Elsewhere, what frees the pattern's tensors empties a cache that every instance filled. Each
  /// cache is in layer order.
  void append_outside(std::span<const Event> events) {
    for (std::size_t i = 0; i < events.size();) {
      std::size_t end = i;
      while (end < events.size() && frees_patterns_tensor(events[end])) ++end;
      if (end == i)
        out_.push_back(events[end++]);
      else
        append_unit(events.subspan(i, end - i), 1, false);
      i = end;
    }
  }

  std::vector<Event> expand(std::span<const Event> events, bool backward) {
    std::size_t done = 0, added = 0;
    for (const Window& window : windows_)
      if (window.backward == backward) added += window.marks[2].events - window.marks[1].events;
    out_.reserve(events.size() + added * (repeat_.copies + 2));
    for (const Window& window : windows_) {
      if (window.backward != backward) continue;
      const auto& marks = window.marks;
      append_outside(events.subspan(done, marks[0].events - done));
      for (int i = 0; i < 3; ++i)
        append_unit(events.subspan(marks[i].events, marks[i + 1].events - marks[i].events),
                    backward ? 2 - i : i, backward);
      done = marks[3].events;
    }
    append_outside(events.subspan(done));
    return std::exchange(out_, {});
  }

  Tape& tape_;
  const Repeat& repeat_;
  const std::vector<Window>& windows_;
  std::vector<Place> places_;
  std::vector<std::size_t> first_copies_;  ///< Per window.
  std::vector<Event> out_;
  bool consistent_ = true;
};

}  // namespace

bool expand_repeat(Tape& tape, const Repeat& repeat, const std::vector<Window>& windows) {
  return windows.empty() || Expansion(tape, repeat, windows).run();
}

}  // namespace shardsim::model
