// The wordings, from `malloc` in c10/cuda/CUDACachingAllocator.cpp. After "Tried to allocate R":
//   to 1.3   (GPU 0; C total capacity; A already allocated; F free; U cached)
//   to 2.0   (GPU 0; C total capacity; A already allocated; F free; V reserved in total by PyTorch)
//   since    GPU 0 has a total capacity of C of which F is free. ... A is allocated by PyTorch, and
//            U is reserved by PyTorch but unallocated.
// Terminals break lines anywhere, so the log is read in lower case with its white space removed.
#include "sim/import/messages/oom_message.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <string>
#include <utility>

#include "sim/base/quantity.hpp"

namespace shardsim::importers {
namespace {

using analysis::OomMessage;
using Size = std::optional<Bytes>;

constexpr std::string_view opening = "triedtoallocate";
constexpr std::string_view numerals = "0123456789.";
constexpr std::size_t longest_message = 2000;
constexpr auto absent = std::string_view::npos;
/// PyTorch's "more than 1EB". Some drivers report 2^64 bytes for a figure that they lack.
constexpr Bytes exabyte = Bytes{1} << 60;
constexpr std::array<std::pair<std::string_view, Bytes>, 5> units{
    {{"bytes", 1}, {"kib", KiB}, {"mib", MiB}, {"gib", GiB}, {"tib", 1024 * GiB}}};

std::string squeezed(std::string_view log) {
  std::string text;
  for (const unsigned char c : log) {
    // Bytes beyond ASCII are the borders that Rich draws round a traceback.
    if (c > ' ' && c < 127 && c != '|') text += static_cast<char>(std::tolower(c));
  }
  return text;
}

Size size_of(std::string_view number, Bytes unit) {
  const std::optional<double> amount = parse_real(number);
  if (!amount || *amount * static_cast<double>(unit) >= exabyte) return std::nullopt;
  return std::llround(*amount * static_cast<double>(unit));
}

Size size_after(std::string_view text, std::string_view words) {
  const std::size_t at = text.find(words);
  if (at == absent) return std::nullopt;
  text.remove_prefix(at + words.size());
  const std::string_view number = text.substr(0, text.find_first_not_of(numerals));
  for (const auto& [name, unit] : units) {
    if (text.substr(number.size()).starts_with(name)) return size_of(number, unit);
  }
  return std::nullopt;
}

/// The size with which `text` ends.
Size size_ending(std::string_view text) {
  for (const auto& [name, unit] : units) {
    if (!text.ends_with(name)) continue;
    text.remove_suffix(name.size());
    std::string_view number = text.substr(text.find_last_not_of(numerals) + 1);
    if (number.starts_with('.')) number.remove_prefix(1);  // The end of the sentence before.
    return size_of(number, unit);
  }
  return std::nullopt;
}

Size size_before(std::string_view text, std::string_view words) {
  for (std::size_t at = text.find(words); at != absent; at = text.find(words, at + 1)) {
    if (const Size size = size_ending(text.substr(0, at))) return size;
  }
  return std::nullopt;
}

Size either(Size first, Size second) { return first ? first : second; }

std::optional<int> gpu_number(std::string_view text) {
  const std::size_t at = text.find("gpu");
  if (at == absent) return std::nullopt;
  text = text.substr(at + 3, 4);
  const auto number = parse_integer(text.substr(0, text.find_first_not_of("0123456789")));
  return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

/// In a container PyTorch does not recognise its own process, and lists it among the others. It is
/// then the smallest that holds what the allocator has reserved.
Size other_processes(std::string_view text, Bytes reserved) {
  constexpr std::string_view words = "memoryinuse";
  std::vector<Bytes> sizes;
  for (std::size_t at = text.find(words); at != absent; at = text.find(words, at + 1)) {
    if (const Size size = size_ending(text.substr(0, at))) sizes.push_back(*size);
  }
  std::sort(sizes.begin(), sizes.end());
  const Bytes least = size_after(text, "thisprocesshas").value_or(reserved);
  const auto own = std::lower_bound(sizes.begin(), sizes.end(), least);
  if (own == sizes.end()) return std::nullopt;
  sizes.erase(own);
  Bytes total = 0;
  for (const Bytes size : sizes) total = std::min(total + size, exabyte);
  return total;
}

/// `text` starts at the opening words and holds one message.
OomMessage read_figures(std::string_view text) {
  OomMessage message{
      .gpu = gpu_number(text),
      .requested = text.substr(opening.size()).starts_with("morethan1eb")
                       ? exabyte
                       : size_after(text, opening),
      // 2.1 misspells the word.
      .capacity = either(size_before(text, "totalcapacity"),
                         either(size_after(text, "capacityof"), size_after(text, "capactyof"))),
      .free = either(size_before(text, "isfree"), size_before(text, "free")),
      .allocated =
          either(size_before(text, "alreadyallocated"), size_before(text, "isallocatedbypytorch")),
      .reserved = size_before(text, "reservedintotal"),
      .allowed = size_before(text, "allowed")};
  const Size unused = either(size_before(text, "isreservedbypytorch"), size_before(text, "cached"));
  if (message.allocated && unused) message.reserved = *message.allocated + *unused;
  if (message.reserved) message.other_processes = other_processes(text, *message.reserved);
  return message;
}

bool holds_any(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::any_of(phrases.begin(), phrases.end(),
                     [text](std::string_view phrase) { return text.find(phrase) != absent; });
}

/// Words of a traceback's frames and source lines. The last that the log holds before the error
/// decides, so the outer frames that every traceback has come to nothing.
OomMessage::Site site_in(std::string_view traceback) {
  using enum OomMessage::Site;
  if (const std::size_t start = traceback.rfind("traceback(most"); start != absent)
    traceback.remove_prefix(start);
  // Whatever runs inside these, it is they that hold the memory.
  if (holds_any(traceback, {"inevaluation_loop", "inprediction_loop", "nested_concat"}))
    return evaluation;
  if (holds_any(traceback, {"generation/utils.py", "/vllm/"})) return generation;
  constexpr auto signs = std::to_array<std::pair<std::string_view, OomMessage::Site>>({
      {"scaled_dot_product_attention", attention},
      {"eager_attention_forward", attention},
      {"attn_weights", attention},
      {"attention_scores", attention},
      {"flash_attn", attention},
      {"cross_entropy", loss},
      {"logits", loss},
      {"loss_utils.py", loss},
      {"log_softmax", loss},
      {"lm_head", loss},
      {"loss_fct", loss},
      {"/optim/", optimizer},
      {"optimizer.step", optimizer},
      {"exp_avg", optimizer},
      {"_optimizer_states", optimizer},
      {"run_backward", backward},
      {"from_pretrained", loading},
      {"load_state_dict", loading},
      {"returnt.to(", loading},
      {"_move_model_to_device", loading},
      {"_configure_distributed_model", loading},
      {",inforward", unknown},
  });
  OomMessage::Site site = unknown;
  std::size_t latest = 0;
  for (const auto& [words, place] : signs) {
    const std::size_t at = traceback.rfind(words);
    if (at == absent || at < latest) continue;
    site = place;
    latest = at;
  }
  return site;
}

/// Ray's "was 240.10GB / 251.50GB", in which a GB is a GiB.
void read_host_figures(std::string_view text, OomMessage& message) {
  const std::size_t slash = text.find("gb/");
  if (slash == absent) return;
  const std::string_view before = text.substr(0, slash), after = text.substr(slash + 3);
  message.host_used = size_of(before.substr(before.find_last_not_of(numerals) + 1), GiB);
  message.host_capacity = size_of(after.substr(0, after.find_first_not_of(numerals)), GiB);
}

/// The errors that have no "Tried to allocate". A kill comes last, since a launcher also kills the
/// other ranks once one has failed.
std::optional<OomMessage> other_error(std::string_view text) {
  using enum OomMessage::Source;
  const bool lacks_memory =
      holds_any(text, {"outofmemory", "alloc_failed", "cudaerrormemoryallocation"});
  if (const std::size_t at = text.find("allocationondevice"); at != absent) {
    return OomMessage{.source = async,
                      .site = site_in(text.substr(0, at)),
                      .requested = size_after(text, "requested:"),
                      .capacity = size_after(text, "devicelimit:"),
                      .allocated = size_after(text, "currentlyallocated:")};
  }
  if (holds_any(text, {"outofmemoryatline"}) && holds_any(text, {"csrc/", "bitsandbytes"}))
    return OomMessage{.source = bitsandbytes};
  if (holds_any(text, {"failedtocudacalloc"}) ||
      (lacks_memory && holds_any(text, {"ncclunhandledcudaerror", "ncclwarncudafailure"})))
    return OomMessage{.source = nccl};
  if (holds_any(text, {"cudaerror:outofmemory", "hiperror:outofmemory", "status_alloc_failed",
                       "cudaerrormemoryallocation", "'outofmemory'", "(2):outofmemory"}))
    return OomMessage{.source = driver};
  if (holds_any(text, {"cannotallocatememory", "std::bad_alloc", "pagingfileistoosmall"}))
    return OomMessage{.source = host};
  OomMessage kill{.source = killed};
  if (holds_any(text,
                {"runninglowonmemory", "oom-kill", "oom_kill", "oomkilled", "outofmemory:killed",
                 "out_of_memory", ":outofmemory", "memorypressure(oom)", "exceededmemorylimit"})) {
    read_host_figures(text.substr(std::min(text.find("memoryonthenode"), text.size())), kill);
    return kill;
  }
  kill.is_certain = false;
  const bool is_killed =
      holds_any(text, {"exitcode:-9", "returncode=-9", "returncode:-9", "sigkill", "exitcode137",
                       "exitcode=137", "bysignal:killed", "signal9(killed)"});
  return is_killed || text.ends_with("killed") ? std::optional(kill) : std::nullopt;
}

}  // namespace

OomMessage parse_oom_message(std::string_view log, const Where& where) {
  const std::string whole = squeezed(log);
  const std::string_view text = whole;
  std::optional<OomMessage> partial;
  for (std::size_t at = text.find(opening), previous = 0; at != absent;) {
    const std::size_t next = text.find(opening, at + 1);
    OomMessage message = read_figures(text.substr(at, std::min(next - at, longest_message)));
    message.site = site_in(text.substr(previous, at - previous));
    if (message.requested && message.outside() && message.allocated) return message;
    if (text.substr(0, at).ends_with("memory:you")) message.source = OomMessage::Source::host;
    if (message.requested && !partial) partial = message;
    previous = std::exchange(at, next);
  }
  if (!partial) partial = other_error(text);
  if (partial) return *partial;
  throw InputError(
      where,
      "found no out-of-memory message; paste the whole error with its traceback, or the "
      "launcher's last lines if the process was killed");
}

}  // namespace shardsim::importers
