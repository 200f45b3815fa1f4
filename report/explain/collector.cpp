#include "report/explain/collector.h"

#include <algorithm>

#include "report/explain/characters.h"
#include "report/explain/details.h"
#include "report/explain/repeats.h"

namespace whyoom::report::explain {
namespace {

constexpr uint64_t kSameMessage = 200;  // bytes between two wordings of one error
constexpr int64_t kLargestFact = int64_t{1} << 50;
constexpr int64_t kLargestRank = 1 << 24;

// On one line. Some anchors leave out a first letter that may be in either case.
std::string quote_of(const Match& match) {
  std::string quote(match.text.starts_with("xit") ? trailing(match.before, is_letter) : "");
  for (const char c : match.text) {
    if (!is_filler(c)) {
      quote += c;
    } else if (!quote.ends_with(' ')) {
      quote += ' ';
    }
  }
  return quote;
}

bool is_xla(Source source) {
  return source == Source::kXla || source == Source::kTensorFlow || source == Source::kCudnn;
}

}  // namespace

void Collector::set_writer(const Writer& writer) {
  if (writer.id) stream_ = &streams_[*writer.id % streams_.size()];
  rank_ = writer.rank;
}

Event Collector::event_for(const Match& match) {
  Event event;
  event.message = &match.message;
  event.kind = match.message.kind;
  event.offset = match.offset;
  event.progress = findings_.progress;
  if (!is_allocation(event.kind) || !match.captures.figure(Field::kRequest)) {
    event.quote = quote_of(match);
  }
  if (rank_) event.ranks.push_back({*rank_, std::nullopt});
  if (event.kind < Kind::kKill && event.kind != Kind::kHostKill) stream_->traceback.explain(event);
  event.was_raised = event.was_raised ||
                     contains(trailing(match.before, [](char c) { return c != '\n'; }), "Error");
  return event;
}

void Collector::open_failure(const Match& match) {
  // The driver's name for the error often follows the framework's own words for it.
  const bool only_names_error = match.message.kind == Kind::kOutsidePool &&
                                match.message.source == Source::kAny &&
                                match.captures.begin() == match.captures.end();
  if (only_names_error && stream_->open && match.offset - stream_->open->offset < kSameMessage &&
      (stream_->open->kind != Kind::kInPool || is_xla(stream_->open->message->source))) {
    return;
  }
  close(*stream_);
  add_details(match, stream_->open.emplace(event_for(match)));
}

void Collector::add_to_failure(const Match& match) {
  std::optional<Event>& open = stream_->open;
  // An excerpt may start in the middle of the allocator's dump.
  if (!open && match.captures.figure(Field::kInUse)) open = event_for(match);
  if (!open) return;
  if (open->kind == Kind::kDetail) open->kind = Kind::kInPool;
  const Source source = open->message->source;
  if (match.message.source == Source::kXla ? is_xla(source) : source == match.message.source) {
    add_details(match, *open);
  }
}

void Collector::add_facts(const Match& match) {
  for (const auto& [field, figure, text] : match.captures) {
    if (field >= Field::kShape || figure.value > kLargestFact) continue;
    std::optional<Figure>& fact = findings_.facts[field];
    // Start-up lines come once for each card. Where they differ, none stands for the failed one.
    const bool is_per_card =
        field == Field::kCapacity || field == Field::kPool || field == Field::kFreeAtStart;
    if (is_per_card && fact && std::abs(fact->value - figure.value) > fact->value / 20) {
      disputed_facts_.set(static_cast<size_t>(field));
    }
    if (!fact || (field == Field::kHostUsed && figure.value > fact->value)) fact = figure;
  }
}

void Collector::add_exception(const Match& match) {
  std::string quote = stream_->traceback.end_with_exception(match);
  if (quote.empty()) return add_error(match);
  // The first is the cause of those that follow, unless the job got past it.
  std::erase_if(findings_.events, [&](const Event& event) {
    return event.kind == Kind::kException && findings_.got_past(event);
  });
  if (findings_.first(Kind::kException) != nullptr) return;
  Event event = event_for(match);
  event.quote = std::move(quote);
  stream_->traceback.explain(event);
  add_event(std::move(event), findings_);
}

void Collector::add_error(const Match& match) {
  constexpr size_t kLongest = 400;
  const std::string_view name =
      trailing(match.before, [](char c) { return is_in_word(c) || c == '.'; });
  const std::string_view rest = match.after.substr(0, std::min(match.after.find('\n'), kLongest));
  // A word in a sentence is no exception. One with no traceback still has a name and a text.
  const bool is_exception = match.message.kind == Kind::kException;
  if (is_exception &&
      (!rest.starts_with(':') || !(match.before.size() == name.size() ||
                                   match.before[match.before.size() - name.size() - 1] == '\n')))
    return;
  Event event = event_for(match);
  event.kind = Kind::kError;
  event.quote = std::string(is_exception ? name : "").append(match.text).append(rest);
  add_event(std::move(event), findings_);
}

void Collector::close(Stream& stream) {
  if (!stream.open) return;
  complete(*stream.open);
  add_event(std::move(*stream.open), findings_);
  stream.open.reset();
}

void Collector::take(const Match& match) {
  const Kind kind = match.message.kind;
  findings_.settings.set(static_cast<size_t>(match.message.setting));
  if (const journal::EngineMessage* message = match.message.of_engine)
    message->read(match.after, findings_.engine);
  if (is_allocation(kind)) return open_failure(match);
  switch (kind) {
    case Kind::kDetail:
      return add_to_failure(match);
    case Kind::kFact:
      return add_facts(match);
    case Kind::kRecovery:
      findings_.progress += kSurelyPast;
      return;
    case Kind::kTraceback:
    case Kind::kDefinition:
      return stream_->traceback.begin(match);
    case Kind::kFrame:
      return stream_->traceback.add_frame(match);
    case Kind::kInFrame:
      return stream_->traceback.add_to_frame(match);
    case Kind::kException:
      return add_exception(match);
    case Kind::kError:
      return add_error(match);
    case Kind::kProgress:
      // A step that many ranks print counts once.
      if (rank_ == first_working_rank_.value_or(rank_.value_or(-1)) || !rank_) ++findings_.progress;
      if (rank_ && !first_working_rank_) first_working_rank_ = rank_;
      return;
    case Kind::kLabel: {
      const int64_t rank = match.captures.begin()->figure.value;
      if (rank < kLargestRank) set_writer({rank, rank});
      return;
    }
    case Kind::kSetting:
    case Kind::kEngine:
    case Kind::kIgnored:
      return;
    default:
      add_event(event_for(match), findings_);
  }
}

Findings Collector::finish() {
  const auto opened_at = [](const Stream& stream) { return stream.open ? stream.open->offset : 0; };
  std::ranges::sort(streams_, {}, opened_at);
  for (Stream& stream : streams_) close(stream);
  for (size_t field = 0; field < kNumericFields; ++field) {
    if (disputed_facts_[field]) findings_.facts[static_cast<Field>(field)].reset();
  }
  return std::move(findings_);
}

}  // namespace whyoom::report::explain
