// Renders one chat, perhaps several times and in several shapes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "text/chat_trial.hpp"
#include "text/jinja/syntax.hpp"

namespace troupe {

/// One template, and what is known of it.
struct ChatProgram {
  jinja::syntax::Body body;
  bool names_developer = false;
  bool picks_messages = false;
};

/// Each rendering has a heap of its own, which is freed before the next.
class ChatRenderer {
 public:
  /// `inputs` holds the turns and the variables. The first variable is set to the messages.
  ChatRenderer(const jinja::Heap& inputs, const ChatProgram& program,
               std::vector<jinja::Entry> variables)
      : inputs_(inputs), program_(program), variables_(std::move(variables)) {}

  const ChatProgram& program() const { return program_; }

  /// If it `continues`, the prompt ends inside the last turn. Throws as jinja::render does.
  std::string render(std::span<const Turn> turns, bool continues);

  /// Throws TemplateError once the renderings together have done more work than one may.
  TrialResult try_forms(std::span<const Turn> turns);

 private:
  std::string render_in(jinja::Heap& heap, std::span<const Turn> turns, bool continues);

  const jinja::Heap& inputs_;
  const ChatProgram& program_;
  std::vector<jinja::Entry> variables_;
  std::size_t steps_ = 0;
};

[[noreturn]] inline void refuse_chat(const std::string& message) {
  throw RequestError("messages", message);
}

}  // namespace troupe
