#include "preload/jax/values.h"

#include <algorithm>

#include "preload/xla/paths.h"
#include "preload/xla/program.h"

namespace whyoom::jax {
namespace {

// The scopes that JAX's control flow and transformations open.
constexpr std::string_view kInserted[] = {
    "while",
    "body",
    "cond",
    "scan",
    "checkpoint",
    "remat",
    "remat2",
    "rematted_computation",
    "closed_call",
    "core_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "custom_vjp_call_jaxpr",
    "shard_map",
    "pjit",
    "jit",
};

struct Name {
  std::string layer;
  std::string op;
  bool is_backward = false;
};

// `jit(step)/transpose(jvp(encoder))/mlp/dot_general` is the backward of `encoder/mlp`.
Name read_name(std::string_view op_name) {
  op_name = op_name.substr(0, op_name.find_first_of("[;"));  // parameters, or a merged operator's
  std::string plain;
  int hidden = 0;  // depth inside a jit(...), which holds a function's name and no scope
  size_t word = 0;
  Name name;
  for (const char next : op_name) {
    if (hidden > 0) {
      hidden += next == '(' ? 1 : next == ')' ? -1 : 0;
    } else if (next == '(') {
      const std::string_view transformation = std::string_view(plain).substr(word);
      hidden = transformation.ends_with("jit") || transformation == "pmap" ? 1 : 0;
      name.is_backward |= transformation == "transpose";
      plain.resize(word);
    } else if (next != ')') {
      plain += next;
      if (next == '/') word = plain.size();
    }
  }
  name.op = plain.substr(word);
  xla::Parts parts = xla::parts_of(std::string_view(plain).substr(0, word));
  name.is_backward &= std::ranges::find(parts, "rematted_computation") == parts.end();
  std::erase_if(parts, [](std::string_view part) {
    return std::ranges::find(kInserted, part) != std::end(kInserted) ||
           (part.starts_with("branch_") && part.ends_with("_fun")) ||
           part.find("->") != std::string_view::npos;
  });
  name.layer = xla::joined(parts);
  return name;
}

journal::Id intern_line(journal::Writer& journal, journal::Id caller, const xla::SourceLine& line) {
  if (line.file.empty()) return caller;
  return journal.intern(
      journal::PythonFrame{caller, line.function.empty() ? 0 : journal.text(line.function),
                           journal.text(line.file), line.line});
}

journal::Id intern_stack(journal::Writer& journal, const xla::Module& module,
                         const xla::Source& source) {
  constexpr size_t kMaxFrames = 256;
  std::vector<const xla::SourceLine*> lines;
  for (uint64_t at = source.frame; at - 1 < module.frames.size() && lines.size() < kMaxFrames;
       at = module.frames[at - 1].caller) {
    lines.push_back(&module.frames[at - 1].line);
  }
  if (lines.empty()) lines.push_back(&source.line);
  journal::Id stack = 0;
  for (auto line = lines.rbegin(); line != lines.rend(); ++line)
    stack = intern_line(journal, stack, **line);
  return stack;
}

}  // namespace

journal::Id intern_program(Recorder& recorder, const Executable& executable) {
  const xla::Module module(executable.module);
  const auto describe = [&](const xla::Value& value) {
    const Name name = read_name(value.source.op_name);
    const Recorder::Locked journal = recorder.journal();
    journal::Tag tag{};
    tag.stack = intern_stack(*journal, module, value.source);
    if (!name.layer.empty())
      tag.layer = journal->intern(journal::Layer{0, journal->text(name.layer)});
    if (name.op.empty()) return tag;
    tag.op = journal->text(name.op);
    tag.role = name.is_backward ? journal::Role::kGradient : journal::Role::kActivation;
    return tag;
  };
  return xla::intern_program(recorder, executable.name, executable.temporary_bytes,
                             xla::values_at_peak(module, {executable.temporary_bytes}), describe);
}

}  // namespace whyoom::jax
