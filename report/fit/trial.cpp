#include "report/fit/trial.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <cstring>
#include <deque>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>

#include "journal/private_folder.h"
#include "journal/process.h"
#include "report/base/error.h"
#include "report/base/log.h"
#include "report/base/sizes.h"
#include "report/base/terminal.h"
#include "report/fit/descendants.h"
#include "report/fit/doubts.h"
#include "report/formats/phrases.h"
#include "report/launch/job.h"
#include "report/launch/job_environment.h"
#include "report/load/holdings.h"
#include "report/load/recording.h"
#include "report/load/replay.h"

namespace whyoom::report::fit {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

int64_t number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::strtoll(text, nullptr, 10) : 0;
}

std::string end_of(const fs::path& path, std::streamoff most) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  file.seekg(std::max<std::streamoff>(file.tellg() - most, 0));
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

// Before the kernel chooses what to kill, which may be the user's editor.
bool is_host_memory_short() {
  constexpr int64_t kFewestKib = 200 << 10;
  std::ifstream lines("/proc/meminfo");
  int64_t kib = 0;
  for (std::string name; lines >> name;) {
    int64_t value = 0;
    if ((name == "MemAvailable:" || name == "SwapFree:") && lines >> value) kib += value;
  }
  return kib != 0 && kib <= kFewestKib;
}

// A large model's checkpoint could fill the disk on which the sandbox's writes lie.
class DiskBudget {
 public:
  explicit DiskBudget(fs::path folder) : folder_(std::move(folder)) {}
  bool is_spent() const {
    return free() < at_first_ - std::min<uintmax_t>(at_first_ / 2, 8 * kGiB);
  }

 private:
  static constexpr uintmax_t kGiB = 1 << 30;
  uintmax_t free() const {
    std::error_code ignored;
    return fs::space(folder_, ignored).available;
  }

  fs::path folder_;
  uintmax_t at_first_ = free();
};

// Reads the job's output as it comes.
class Listener {
 public:
  Listener(const fs::path& path, bool echoes) : file_(path, std::ios::binary), echoes_(echoes) {}

  void update(journal::Engine& engine) {
    constexpr size_t kLongestLine = 1 << 20;
    file_.clear();
    std::ostringstream more;
    more << file_.rdbuf();
    if (echoes_) std::fwrite(more.view().data(), 1, more.view().size(), stderr);
    rest_ += more.view();
    const size_t end = rest_.size() > kLongestLine ? rest_.size() : rest_.rfind('\n') + 1;
    journal::read_engine_output(std::string_view(rest_).substr(0, end), engine);
    rest_.erase(0, end);
  }

 private:
  std::ifstream file_;
  bool echoes_;
  std::string rest_;
};

// An engine's start is long and repeats itself, and a server never ends.
// `starting` is when it was last seen to be. A server is given time to listen after that.
std::optional<Stop> engines_stop(const Trial& trial, std::optional<Stop> paced,
                                 Clock::time_point& starting) {
  using Stage = journal::Engine::Stage;
  if (!trial.is_an_engines()) return paced;
  if (trial.card == kUnlimited) return Stop::kAsked;  // it would take all of that
  if (trial.engine.stage == Stage::kListening) return Stop::kReady;
  if (trial.engine.stage == Stage::kStarting) starting = Clock::now();
  return Clock::now() - starting > 90s ? paced : std::nullopt;
}

// The recordings whose mirrors have appeared in a folder.
class RecordingFolder {
 public:
  explicit RecordingFolder(fs::path folder) : folder_(std::move(folder)) {}

  const std::vector<journal::Header>& headers() {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
      const fs::path& path = entry.path();
      if (path.extension() == journal::kExtension &&
          std::ranges::count(files_, path, &Recording::path) == 0)
        files_.emplace_back(path, Recording::Access::kRead);
    }
    for (Recording& file : files_) file.follow(Recording::Access::kRead);
    headers_.resize(files_.size());
    std::ranges::transform(files_, headers_.begin(), &Recording::header);
    return headers_;
  }

  // A job that ends at once may do so before its watcher has written the mirror.
  void await_mirrors() {
    const auto is_stale = [](const journal::Header& header) {
      return header.end == journal::End::kNone && !journal::is_running(header.identity);
    };
    for (int pause = 0; pause < 200 && std::ranges::any_of(headers(), is_stale); ++pause)
      std::this_thread::sleep_for(5ms);
  }

  void read_into(Trial& trial) {
    headers();
    Symbolizer symbols;
    for (size_t i = 0; i < files_.size(); ++i) {
      if (headers_[i].allocations() == 0 && headers_[i].oom_count == 0) continue;
      const auto reader = std::make_shared<const journal::Reader>(files_[i].read());
      trial.recordings.push_back(reader);
      trial.processes.push_back(replay(*reader, "", symbols, Detail::kOutline));
    }
  }

 private:
  fs::path folder_;
  std::deque<Recording> files_;
  std::vector<journal::Header> headers_;
};

// A job that catches an OOM and skips the batch does not fit either.
std::optional<uint32_t> first_oom(const std::vector<journal::Header>& headers, bool has_failed) {
  std::optional<uint32_t> step;
  for (const journal::Header& header : headers) {
    for (const journal::Oom& oom : header.ooms) {
      if (oom.clock == 0 || oom.moment.device == journal::kHostDevice) continue;
      // TensorFlow raises its error only once each queued kernel has waited 10 s and failed too.
      if (oom.reached_user != 0 || oom.others != 0 || (has_failed && !header.recovered(oom)))
        step = std::min(step.value_or(UINT32_MAX), oom.moment.step);
    }
  }
  return step;
}

// As under nohup. A blocked signal arrives all the same.
bool is_ignored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

void follow(pid_t job, const fs::path& folder, RecordingFolder& recordings, Pace pace,
            Listener& output, Trial& trial) {
  constexpr timespec kPause{0, 4'000'000};
  constexpr int kPausesPerCheck = 25;
  constexpr auto kTimeToWithdrawOom = 1s;
  const DiskBudget disk(folder);
  auto without_oom = Clock::now();
  auto starting = Clock::now();
  auto next_word = Clock::now() + 60s;
  for (int pause = 0; waitpid(job, &trial.status, WNOHANG) == 0; ++pause) {
    const std::vector<journal::Header>& headers = recordings.headers();
    std::optional<Stop> stop = pace.update(headers);
    trial.had_settled = pace.has_settled();
    if (pause % kPausesPerCheck == 0) {
      output.update(trial.engine);
      const bool is_short = is_host_memory_short();
      if (is_short && !trial.had_settled) {
        throw UserError(
            "the job was stopped, as this machine's own memory ran out. Simulated GPU memory costs "
            "none: build the model there, as under `with torch.device(\"cuda\")`");
      }
      if (trial.had_settled && (is_short || disk.is_spent())) stop = Stop::kRepeats;
      const std::string notes = "\n" + end_of(folder / "notes", 1 << 20);
      if (notes.find("\ngenerates\t") != notes.npos) pace.allow_generation();
      if (notes.find("\nendless\t") != notes.npos && trial.had_settled) stop = Stop::kRepeats;
    }
    stop = engines_stop(trial, stop, starting);
    if (!first_oom(headers, false)) without_oom = Clock::now();
    if (stop || Clock::now() - without_oom > kTimeToWithdrawOom) {
      kill(job, SIGSTOP);  // at once: finding all its processes takes a while
      trial.stop = stop.value_or(Stop::kAsked);
      trial.reached = pace.reached();
      return;
    }
    if (Clock::now() > next_word) {
      next_word += 60s;
      log_info(headers.empty() ? "the job has not used the GPU yet (--verbose shows its output)"
                               : fmt::format("the job is in step {}", headers.back().step));
    }
    if (const int signal = sigtimedwait(&await_signals(), nullptr, &kPause);
        signal > 0 && signal != SIGCHLD && !is_ignored(signal))
      throw Interrupted{signal};
  }
  recordings.await_mirrors();
  trial.reached = pace.horizon().step != 0 && trial.status != 0 ? pace.horizon() : Horizon{true};
}

// A file that may only be read is replaced too.
void write_over(const fs::path& path, const std::string& text) {
  const fs::perms mode = fs::status(path).permissions();
  fs::remove(path);
  if (!(std::ofstream(path, std::ios::binary) << text).flush())
    throw UserError(fmt::format("cannot patch a throwaway copy of {}", path.filename().string()));
  fs::permissions(path, mode);
}

std::string outcome_text(const Trial& trial) {
  if (trial.is_an_engines() && trial.card == kUnlimited)
    return "it is an engine, which would take it all";
  if (trial.engine.refusal != journal::Engine::Refusal::kNone) return "refuses to start";
  if (trial.oom_in_step) return "out of memory";
  if (trial.status != 0) return "failed";
  const Moment* peak = trial.peak();
  return peak != nullptr ? "runs, with a peak of " + size_text(peak->live_bytes()) : "runs";
}

}  // namespace

std::optional<std::pair<size_t, size_t>> Trial::fullest() const {
  std::optional<std::pair<size_t, size_t>> found;
  int64_t most = 0;
  for (size_t i = 0; i < processes.size(); ++i) {
    for (size_t j = 0; j < processes[i].peaks.size(); ++j) {
      const Moment& moment = processes[i].peaks[j];
      if (!moment.gpu || moment.live_bytes() <= most) continue;
      most = moment.live_bytes();
      found = {i, j};
    }
  }
  return found;
}

const Moment* Trial::peak() const {
  const auto place = fullest();
  return place ? &processes[place->first].peaks[place->second] : nullptr;
}

size_t Trial::cards_used() const {
  std::set<Text> cards;
  for (const Process& process : processes) {
    for (const Moment& moment : process.peaks) {
      if (moment.gpu && moment.live_bytes() > 0) cards.insert(moment.uuid);
    }
  }
  return cards.size();
}

Runner::Runner(const Options& options, const std::optional<Gpu>& gpu)
    : allowed_(options.allowed.with_variables()),
      verbose_(options.verbose),
      context_(options.context ? static_cast<int64_t>(parse_size(*options.context))
                               : number_in("WHYOOM_SIM_CONTEXT_BYTES")),
      is_context_chosen_(context_ != 0),
      world_(world_of(options)),
      // Outside the sandbox, the job's end would overwrite a real checkpoint.
      covers_(!options.to_end && !options.steps && !allowed_.writes) {
  if (gpu && !is_context_chosen_) context_ = gpu->context;
  const bool is_named = gpu && !gpu->name.empty();
  prepare_job_environment(
      {is_named ? gpu->name : std::to_string(kUnlimited), std::nullopt, allowed_, {}});
  setenv("WHYOOM_SIM_CONTEXT_BYTES", std::to_string(context_).c_str(), 1);
  setenv("WHYOOM_SANDBOXED", "1", 1);
  for (const char* name : {"WHYOOM_DIR", "WHYOOM_KEEP"}) unsetenv(name);
  await_signals();
}

Runner Runner::counting_from(int runs) const {
  Runner copy = *this;
  copy.runs_ = runs;
  return copy;
}

Trial Runner::run(const std::vector<std::string>& command, int64_t card, Horizon horizon,
                  const std::string& label, const Setup& setup) {
  // To wait again for what did not come would only take time.
  const bool is_known = horizon.is_open() && repeats_by_;
  Trial trial = run_once(command, card, is_known ? repeats_by_.value_or(horizon) : horizon, setup);
  if (is_known && trial.stop == Stop::kAsked) trial.stop = Stop::kRepeats;
  if (trial.stop == Stop::kRepeats && trial.has_run()) repeats_by_ = trial.reached;
  is_endless_ |= has_note(trial, "endless");
  log_info(fmt::format("run {}: {}: {}", ++runs_, label, outcome_text(trial)));
  // Cards that no rank uses can only be meant for more ranks.
  if (world_.real == 0 && world_.launched != 0 && world_.devices > world_.launched &&
      std::ssize(trial.processes) == world_.launched &&
      trial.cards_used() == trial.processes.size()) {
    world_.real = std::min(world_.launched, 2);
    return run(command, card, horizon, label, setup);
  }
  const bool has_gone_further = trial.had_settled || has_note(trial, "shortened");
  if (!covers_ || trial.status == 0 || trial.oom_in_step || !has_gone_further || !horizon.is_open())
    return trial;
  covers_ = false;
  obstacle_ = last_line_of(trial.last_output);
  return run(command, card, horizon, label + ", until its memory repeats", setup);
}

Trial Runner::run_once(const std::vector<std::string>& command, int64_t card, Horizon horizon,
                       const Setup& setup) {
  // Both are new each time, or a run would resume from the last one's checkpoint.
  const Throwaway own;
  const fs::path& folder = own.path();
  std::optional<Sandbox> sandbox;
  if (!allowed_.are_all()) sandbox.emplace(allowed_, std::vector{Opening{folder, folder}}, command);
  for (const auto& [path, text] : setup.files) {
    if (!sandbox || allowed_.writes) throw std::logic_error("a real file would be patched");
    write_over(sandbox->view_of(path), text);
  }
  if (setup.write_surveyor != nullptr) setup.write_surveyor(folder);
  const auto prepare = [&] {
    for (const auto& [name, value] : setup.variables) setenv(name.c_str(), value.c_str(), 1);
    if (setup.write_surveyor != nullptr)
      setenv("WHYOOM_SIM_SURVEY", (folder / "survey").c_str(), 1);
    setenv("WHYOOM_RUN_DIR", folder.c_str(), 1);
    setenv("WHYOOM_LOCAL_DIR", folder.c_str(), 1);
    // With a manifest, the mirrors stay.
    setenv("WHYOOM_MANIFEST", (folder / "manifest").c_str(), 1);
    std::ofstream(folder / "manifest").close();
    setenv("WHYOOM_SIM_STATE", (folder / "cards").c_str(), 1);
    setenv("WHYOOM_SIM_NOTES", (folder / "notes").c_str(), 1);
    setenv("WHYOOM_SIM_BYTES", std::to_string(card).c_str(), 1);
    setenv("WHYOOM_SIM_SHORTEN", covers_ && !horizon.takes_every_turn ? "1" : "0", 1);
    if (const int cards = std::max(world_.cards(), setup.cards); cards > 0)
      setenv("WHYOOM_SIM_DEVICES", std::to_string(cards).c_str(), 1);
    if (world_.real != 0)
      setenv("WHYOOM_SIM_WORLD_SIZE", std::to_string(world_.devices).c_str(), 1);
    if (card == kUnlimited) {  // their pools keep a 32nd of their size in host memory
      setenv("TF_FORCE_GPU_ALLOW_GROWTH", "true", 1);
      setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false", 1);
    }
    // Every run has to read the same.
    if (lseek(STDIN_FILENO, 0, SEEK_SET) != 0)
      dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(open((folder / "output").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC), STDERR_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
  };

  Trial trial;
  trial.card = card;
  RecordingFolder recordings(journal::private_folder_in(folder));
  std::ofstream(folder / "output").close();
  Listener output(folder / "output", verbose_);
  {
    const Descendants descendants;
    follow(start_job(world_.command_for(command), sandbox ? &*sandbox : nullptr, prepare), folder,
           recordings, Pace(horizon, covers_), output, trial);
  }
  output.update(trial.engine);
  trial.oom_in_step = first_oom(recordings.headers(), trial.status != 0);
  // It got further than it had to before we could stop it.
  if (horizon.allocations == 0 && horizon.step != 0 && trial.oom_in_step >= horizon.step) {
    trial.oom_in_step.reset();
    trial.status = 0;
    trial.stop = Stop::kAsked;
    trial.reached = horizon;
  }
  recordings.read_into(trial);
  const auto was_searched = [](const auto& reader) {
    return latest_search(reader->header()).clock != 0;
  };
  if (trial.oom_in_step > searched_step_ && std::ranges::any_of(trial.recordings, was_searched)) {
    searched_step_ = trial.oom_in_step.value_or(0);
    searched_ = trial.recordings;
  }
  trial.notes = end_of(folder / "notes", 16 << 20);
  trial.survey = end_of(folder / "survey", 16 << 20);
  trial.last_output = end_of(folder / "output", 8 << 10);
  return trial;
}

std::string last_line_of(std::string_view output) {
  constexpr size_t kLongest = 160;
  std::string last = "it failed";
  std::istringstream lines{std::string(output)};
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty() && !line.starts_with("whyoom: ")) last = line;
    // XLA's and TensorFlow's fatal checks, as "F1231 ...", which a native stack follows.
    if (line.find_first_not_of("0123456789", 1) == 5 && line.starts_with('F')) break;
  }
  return shortened(printable(last), kLongest);
}

void require_sound(const Trial& trial) {
  if (trial.oom_in_step || (trial.status == 0 && trial.peak() != nullptr)) return;
  constexpr size_t kLines = 30;
  std::vector<std::string> lines;
  std::istringstream output(trial.last_output);
  for (std::string line; std::getline(output, line);) lines.push_back(printable(line));
  for (size_t i = lines.size() - std::min(lines.size(), kLines); i < lines.size(); ++i)
    fmt::print(stderr, "  | {}\n", lines[i]);
  if (trial.status == 0) throw UserError("the job ended without using the GPU");
  if (const std::string calls = refused_calls(trial); !calls.empty())
    throw UserError(fmt::format("the job cannot be sized: the simulator does not model {}", calls));
  uint32_t step = 0;
  for (const Process& process : trial.processes) {
    if (process.fault && process.fault->code == 710)
      throw UserError(
          "the job has an index that is out of range, and would fail on a real GPU too");
  }
  for (const Process& process : trial.processes) step = std::max(step, process.step);
  throw UserError(fmt::format(
      "the job {}, and not for lack of GPU memory.{}",
      WIFEXITED(trial.status) ? fmt::format("exited with code {}", WEXITSTATUS(trial.status))
                              : fmt::format("died of signal {}", WTERMSIG(trial.status)),
      step > 2 ? fmt::format(" The simulator's values are meaningless. If it tripped over one, "
                             "--steps {} sizes what came before.",
                             step - 2)
               : ""));
}

}  // namespace whyoom::report::fit
