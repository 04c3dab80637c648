#include "sim/store/trace.hpp"

#include <bitset>
#include <unordered_map>

#include "sim/analysis/timeline.hpp"
#include "sim/program/names.hpp"
#include "sim/report/json.hpp"
#include "sim/store/atomic_file.hpp"

namespace shardsim::store {
namespace {

/// Tracks of all processes share one range of thread ids; the first of each holds the phases.
constexpr std::size_t tracks_per_class = program::stream_count + 1;

std::int64_t nanoseconds(Duration time) { return time.count() / 1000; }

/// The format counts microseconds, and Perfetto keeps nanoseconds.
std::string microseconds(std::int64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

class TraceWriter {
 public:
  TraceWriter(const std::string& path, const analysis::Run& run) : file_(path), names_(run) {
    file_.write(R"({"displayTimeUnit":"ms","traceEvents":[)");
  }

  void add(const engine::ClassResult& ranks) {
    pid_ = next_pid_;
    next_pid_ += tracks_per_class;
    const std::string title =
        ranks.ranks == 1 ? fmt::format("rank {}", ranks.first_rank)
                         : fmt::format("rank {} (+{} alike)", ranks.first_rank, ranks.ranks - 1);
    label("process_name", pid_, title);
    label("thread_name", pid_, "phase");
    for (const engine::PhaseSpan& span : ranks.phase_spans) {
      slice(pid_, name_of(span.phase), "phase", span.start, span.end, "");
    }
    add_streams(ranks);
    for (const engine::MemorySample& sample : ranks.memory) add_counters(sample);
  }

  void finish() {
    file_.write("\n]}\n");
    file_.commit();
  }

 private:
  void add_streams(const engine::ClassResult& ranks) {
    std::bitset<program::stream_count> named;
    for (const engine::Span& span : ranks.timeline) {
      const program::Stream stream = span.instruction.stream;
      const std::size_t tid = pid_ + 1 + index(stream);
      if (!named[index(stream)]) label("thread_name", tid, name_of(stream));
      named.set(index(stream));
      slice(tid, names_.name(span), names_.kind(span), span.start, span.start + span.duration,
            fmt::format(R"("step":{})", names_.step(span.section)));
    }
  }

  void add_counters(const engine::MemorySample& sample) {
    std::string series =
        fmt::format(R"("allocated":{},"reserved":{})", sample.allocated, sample.reserved);
    for (std::size_t category = 0; category < category_count; ++category) {
      series += fmt::format(R"(,"{}":{})", name_of(static_cast<Category>(category)),
                            sample.by_category[category]);
    }
    event(fmt::format(R"("ph":"C","name":"bytes","ts":{})", microseconds(nanoseconds(sample.time))),
          pid_, series);
  }

  void label(const char* what, std::size_t tid, const std::string& name) {
    event(fmt::format(R"("ph":"M","name":"{}")", what), tid, fmt::format(R"("name":"{}")", name));
  }

  /// Both ends are rounded before the length is taken, so that neighbours never overlap.
  void slice(std::size_t tid, std::string_view name, const char* kind, Duration start, Duration end,
             const std::string& args) {
    std::string& quoted = quoted_[name];
    if (quoted.empty()) quoted = report::to_json(Value::text(std::string(name)));
    event(fmt::format(R"("ph":"X","name":{},"cat":"{}","ts":{},"dur":{})", quoted, kind,
                      microseconds(nanoseconds(start)),
                      microseconds(nanoseconds(end) - nanoseconds(start))),
          tid, args);
  }

  void event(const std::string& fields, std::size_t tid, const std::string& args) {
    file_.write(fmt::format("{}\n{{{},\"pid\":{},\"tid\":{},\"args\":{{{}}}}}",
                            std::exchange(separator_, ","), fields, pid_, tid, args));
  }

  AtomicFile file_;
  analysis::SpanNames names_;
  std::unordered_map<std::string_view, std::string> quoted_;
  const char* separator_ = "";
  std::size_t pid_ = 0, next_pid_ = 1;
};

}  // namespace

void write_trace(const std::string& path, const analysis::Run& run) {
  TraceWriter writer(path, run);
  for (const engine::ClassResult& ranks : run.result.classes) writer.add(ranks);
  writer.finish();
}

}  // namespace shardsim::store
