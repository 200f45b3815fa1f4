#include "preload/holders/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace whyoom::holders {
namespace {

using python::Object;
using Line = Sources::Line;
using Scope = Variable::Scope;
using Words = std::initializer_list<std::string_view>;

constexpr size_t kMostFiles = 500;
constexpr off_t kLargestFile = 1 << 20;

bool is_in_word(char c) {
  return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

bool starts_with_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.starts_with(word); });
}

std::string_view trimmed(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

std::string read_unchanged(const std::string& file, uint64_t started) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return {};
  struct stat status {};
  std::string text;
  if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
      status.st_size <= kLargestFile &&
      static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec <=
          started) {
    text.resize(status.st_size);
    text.resize(std::max<ssize_t>(read(descriptor, text.data(), text.size()), 0));
  }
  close(descriptor);
  return text;
}

// Takes the next statement, with the lines that continue it. Leaves out comments and what is in
// strings, but for a key such as `["loss"]`.
std::string take_statement(std::string_view& text, int& lines) {
  std::string statement;
  std::string_view quote;
  int depth = 0;
  for (bool is_comment = false; !text.empty();) {
    const char c = text[0];
    size_t taken = 1;
    if (c == '\n') {
      is_comment = false;
      if (quote.size() == 1) quote = {};
    } else if (is_comment || c == '\r') {
      // Dropped.
    } else if (c == '\\') {
      taken = text.starts_with("\\\r\n") ? 3 : std::min<size_t>(2, text.size());
    } else if (!quote.empty()) {
      if (text.starts_with(quote)) taken = std::exchange(quote, {}).size();
    } else if (c == '"' || c == '\'') {
      taken = text.starts_with(std::string(3, c)) ? 3 : 1;
      quote = text.substr(0, taken);
      const std::string_view rest = text.substr(taken);
      const size_t length = std::ranges::find_if_not(rest, is_in_word) - rest.begin();
      const bool is_key = statement.ends_with('[') && rest.substr(length).starts_with(quote);
      statement += is_key ? '"' + std::string(rest.substr(0, length)) + '"' : "\"";
    } else if (c == '#') {
      is_comment = true;
    } else {
      depth += c == '(' || c == '[' || c == '{' ? 1 : c == ')' || c == ']' || c == '}' ? -1 : 0;
      statement += c;
    }
    lines += static_cast<int>(std::ranges::count(text.substr(0, taken), '\n'));
    text.remove_prefix(taken);
    if (c == '\n' && quote.empty() && depth <= 0) break;
  }
  return statement;
}

// What follows an opening bracket and its match.
std::string_view after_brackets(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    depth += text[at] == '[' || text[at] == '(' ? 1 : text[at] == ']' || text[at] == ')' ? -1 : 0;
    if (depth == 0) return text.substr(at + 1);
  }
  return {};
}

// The place of the `=` that ends an assignment's targets, if `text` lies among those.
size_t end_of_targets(std::string_view before, std::string_view after) {
  const auto opens = [](std::string_view text) {
    return std::ranges::count(text, '(') - std::ranges::count(text, ')');
  };
  const size_t equals = after.find('=');
  const bool is_assignment = equals != after.npos && !after.substr(equals).starts_with("==") &&
                             opens(before) + opens(after.substr(0, equals)) == 0 &&
                             starts_with_any(trimmed(after), {"=", ",", ")", ":"}) &&
                             after.substr(0, equals).find_first_of("<>!") == after.npos &&
                             (!trimmed(after).starts_with(':') || before.find(' ') == before.npos);
  return is_assignment ? equals : after.npos;
}

// How surely the words around a name store into it. Zero if they do not.
int storing(std::string_view before, std::string_view name, std::string_view after,
            bool is_a_librarys) {
  const bool is_indexed = after.starts_with('[');
  while (after.starts_with('[')) after = after_brackets(after);
  const std::string_view next = trimmed(after);
  if (starts_with_any(after, {".append", ".extend", ".add(", ".insert(", ".put", ".push(",
                              ".setdefault(", ".update("}) ||
      starts_with_any(next, {"+=", "|=", "*=", "-="}) || before.ends_with("heappush(") ||
      (is_indexed && next.starts_with('=') && !next.starts_with("==")))
    return 6;
  if (is_a_librarys)
    return starts_with_any(after, {"(", ".update_state(", ".log(", ".submit("}) ? 4 : 0;
  const size_t equals = is_indexed ? after.npos : end_of_targets(before, after);
  if (equals == after.npos) return 0;
  const std::string_view value = trimmed(after.substr(equals + 1));
  if (value.find_first_not_of("0. ") == value.npos ||
      starts_with_any(value, {"[]", "{}", "None", "list()", "dict()", "set()", "deque(",
                              "defaultdict(", "OrderedDict()", "collections."}))
    return 0;
  return value.find(name) != value.npos ? 5 : 2;
}

std::string file_of_class(Object* object) {
  Object* names = read_at<Object*>(python::type_of(object), python::kTypeDict);
  Object* globals = python::globals_of(python::text_or_empty(python::member(names, "__module__")));
  return globals != nullptr ? file_of_module(globals) : "/lib/python3";
}

// The code of a function or a generator.
Object* code_of(Object* object) {
  const std::string_view type = object != nullptr ? python::class_name(object) : "";
  return type == "function" || type == "generator"
             ? python::Owned(object, type == "function" ? "__code__" : "gi_code").get()
             : nullptr;
}

std::optional<Place> start_of(Object* function) {
  Object* code = code_of(function);
  if (code == nullptr) return std::nullopt;
  const python::Layout& layout = python::api()->layout;
  return Place{python::utf8(read_at<Object*>(code, layout.code_file + 8)),
               python::utf8(read_at<Object*>(code, layout.code_file)),
               read_at<int>(code, layout.code_first_line)};
}

// Where a name means the thing that we look for.
struct Wanted {
  const Spelling& spelling;
  const Variable& root;
  bool is_a_librarys;
  std::string_view path;

  // `history["loss"]` is not where `history["error"]` is filled.
  bool has_another_key(std::string_view after) const {
    const size_t end = after.find("\"]", 2);
    if (!after.starts_with("[\"") || after.starts_with("[\"]") || end == after.npos ||
        path.find("[\"") == path.npos)
      return false;
    const std::string key(after.substr(2, end - 2));
    return path.find("[\"" + key + "\"]") == path.npos;
  }

  int fitness(const std::string& file, const Line& line, std::string_view before) const {
    const bool is_dotted = before.ends_with('.');
    if (spelling.is_captured) {
      const std::optional<Place> function = start_of(spelling.owner);
      if (is_dotted || !function || function->file != file) return 0;
      return line.function == function->function ? 2 : 1;
    }
    if (spelling.owner != nullptr) {
      if (!before.ends_with("self.")) return is_dotted ? 1 : 0;
      return python::has_base_named(spelling.owner, line.type) ? 2 : 0;
    }
    if (root.scope == Scope::kClass) return !is_dotted ? 0 : line.type == root.function ? 2 : 1;
    const bool is_its_file = file == root.file || root.file.empty();
    if (root.scope == Scope::kGlobal) return is_its_file == is_dotted ? 0 : 2;
    return !is_its_file || is_dotted        ? 0
           : line.function == root.function ? 2
           : line.outer == root.function    ? 1
                                            : 0;
  }

  int score(const std::string& file, const Line& line) const {
    const std::string_view text = line.text;
    const std::string_view name = spelling.name;
    const int timing = line.function == "__init__"                      ? 0
                       : line.is_in_loop || line.function != "<module>" ? 2
                                                                        : 1;
    if (name.starts_with("_") && name.ends_with("_hooks"))
      return text.find(".register" + std::string(name.substr(0, name.size() - 1))) != text.npos
                 ? 1 + timing
                 : 0;
    int best = 0;
    for (size_t at = text.find(name); at != text.npos && !name.empty();
         at = text.find(name, at + 1)) {
      const std::string_view before = text.substr(0, at);
      const std::string_view after = text.substr(at + name.size());
      if ((at != 0 && is_in_word(before.back())) || (!after.empty() && is_in_word(after[0])))
        continue;
      const int sureness = has_another_key(after) ? 0 : storing(before, name, after, is_a_librarys);
      const int fit = sureness != 0 ? fitness(file, line, before) : 0;
      if (fit != 0)
        best = std::max(best, sureness * 100 + timing * 10 + fit * 2 + (line.is_in_loop ? 1 : 0));
    }
    return best;
  }
};

}  // namespace

bool is_users_file(std::string_view file) {
  return !file.starts_with("<frozen") &&
         std::ranges::none_of(Words{"-packages/", "/lib/python3", "/lib64/python3"},
                              [&](std::string_view part) { return file.find(part) != file.npos; });
}

std::string file_of_module(Object* globals) {
  if (globals == nullptr) return {};
  Object* file = python::member(globals, "__file__");
  // Python takes it from a script that has ended.
  Object* loader = file == nullptr ? python::member(globals, "__loader__") : nullptr;
  return python::text_or_empty(loader != nullptr ? python::attribute(loader, "path") : file);
}

Sources::Sources(uint64_t started) {
  const auto add_file = [&](const std::string& file) {
    if (file.ends_with(".py") && is_users_file(file) && files_.size() < kMostFiles &&
        !files_.contains(file))
      add(file, read_unchanged(file, started));
  };
  python::for_each_item(python::api()->PyImport_GetModuleDict(),
                        [&](Object* /*name*/, Object* module) {
                          if (python::has_base_named(module, "module"))
                            add_file(file_of_module(python::attributes_of(module)));
                        });
  // A notebook's cells are in no file.
  python::for_each_item(
      python::module_member("linecache", "cache"), [&](Object* name, Object* entry) {
        const std::string file = python::text_or_empty(name);
        if (!is_users_file(file) || files_.contains(file) || files_.size() >= kMostFiles ||
            python::item(entry, 1) != python::api()->none)
          return;
        std::string text;
        python::for_each_item(python::item(entry, 2), [&](Object* /*key*/, Object* line) {
          text += python::text_or_empty(line);
        });
        add(file, text);
      });
}

void Sources::add(const std::string& file, std::string_view text) {
  struct Block {
    size_t indentation;
    Line inside;
  };
  std::vector<Block> blocks;
  std::vector<Line>& lines = files_[file];
  for (int number = 1; !text.empty();) {
    const int first = number;
    const std::string whole = take_statement(text, number);
    const std::string_view statement = trimmed(whole);
    if (statement.empty()) continue;
    const size_t indentation = whole.size() - statement.size();
    while (!blocks.empty() && blocks.back().indentation >= indentation) blocks.pop_back();
    Line line = blocks.empty() ? Line{"", "<module>", "", 0, false} : blocks.back().inside;
    const std::string_view head = statement.substr(statement.starts_with("async ") ? 6 : 0);
    const std::string_view rest = trimmed(head.substr(std::min(head.find(' '), head.size())));
    const std::string name(rest.substr(0, rest.find_first_of("(:[ ")));
    if (head.starts_with("def ")) line = {"", name, line.type, 0, false, line.function};
    if (head.starts_with("class ")) line = {"", "<module>", name, 0, false};
    line.is_in_loop |= starts_with_any(head, {"for ", "while "});
    blocks.push_back({indentation, line});
    line.text = statement;
    line.number = first;
    lines.push_back(std::move(line));
  }
}

std::optional<Place> Sources::kept_at(const Holding& holding) const {
  // It is the decorator that stores.
  if (python::class_name(holding.object) == "_lru_cache_wrapper")
    return start_of(python::attribute(holding.object, "__wrapped__"));
  // Inside a library's object, the user's statement is the call that hands it the tensor.
  for (auto spelling = holding.spellings.rbegin(); spelling != holding.spellings.rend();
       ++spelling) {
    const Wanted wanted{*spelling, *holding.root, spelling != holding.spellings.rbegin(),
                        holding.path};
    std::optional<Place> best;
    int highest = 0;
    for (const auto& [file, lines] : files_) {
      for (const Line& line : lines) {
        const int score = wanted.score(file, line);
        // Being in a loop decides only between the statements of one function.
        const bool is_rival =
            score / 2 == highest / 2 && (!best || best->function != line.function);
        if (score == 0 || (score < highest && !is_rival)) continue;
        best = score > highest && !is_rival ? std::optional(Place{line.function, file, line.number})
                                            : std::nullopt;
        highest = std::max(highest, score);
      }
    }
    if (highest != 0 || spelling->owner == nullptr || spelling->is_captured ||
        is_users_file(file_of_class(spelling->owner)))
      return best;
  }
  return std::nullopt;
}

}  // namespace whyoom::holders
