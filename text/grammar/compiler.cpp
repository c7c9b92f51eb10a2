#include "text/grammar/compiler.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/utf8.hpp"
#include "core/support/working_memory.hpp"
#include "text/grammar/error.hpp"
#include "text/grammar/json_schema.hpp"
#include "text/grammar/markers.hpp"
#include "text/grammar/regex.hpp"
#include "text/grammar/regular.hpp"
#include "text/grammar/reply_texts.hpp"
#include "text/grammar/token_grammar.hpp"
#include "text/grammar/trim.hpp"

namespace troupe {
namespace {

using namespace grammar;

constexpr std::int64_t quick_work = 30'000;
constexpr std::int64_t source_bytes_per_work = 2;
constexpr std::size_t max_marker_bytes = 256;

void require_utf8(std::string_view text, std::string_view what) {
  if (!is_valid_utf8(text)) throw GrammarError(fmt::format("{} is not valid UTF-8", what));
}

NodeId build_text(Builder& builder, const StructuredOutput& output, Omissions& omissions) {
  builder.spend(size_bytes(output) / source_bytes_per_work);
  if (output.kind == StructuredOutput::Kind::json_schema)
    return texts_satisfying(builder, output.source, omissions);
  if (output.kind == StructuredOutput::Kind::regex) return texts_matching(builder, output.source);
  if (output.kind == StructuredOutput::Kind::no_text) return fail_node;
  if (output.kind == StructuredOutput::Kind::any_text)
    return free_until(builder, {}, /*may_end=*/true);
  builder.spend(std::ssize(output.choices));
  for (const std::string& choice : output.choices) require_utf8(choice, "a choice");
  return one_of(builder, output.choices);
}

NodeId after_marker(Builder& builder, const std::string& marker, NodeId next) {
  require_utf8(marker, "the marker");
  if (marker.size() > max_marker_bytes)
    throw GrammarError(
        fmt::format("the marker is longer than the limit of {} bytes", max_marker_bytes));
  const Exit exit{marker, after_blank_line(builder, next)};
  return free_until(builder, {&exit, 1}, /*may_end=*/false);
}

Network build_network(Builder builder, const StructuredOutput& output, const ReplyFormat& format,
                      const TokenIndex& tokens, bool is_in_haste, Omissions& omissions) {
  if (!output.tools.empty() && format.calls == nullptr)
    throw GrammarError("tools need a request whose reply_format has calls");
  auto [start, opening] = reply_texts(builder, build_text(builder, output, omissions), output,
                                      format, tokens.tokenizer(), is_in_haste, omissions);
  if (!output.after.empty()) start = after_marker(builder, output.after, start);
  Network whole = std::move(builder).finish(start);
  if (opening && opening->token < tokens.size()) whole.opening = opening;
  Network network = trim(whole, tokens.alphabet());
  for (const TokenId token : tokens.special_tokens()) {
    if (format.is_marker(tokens.tokenizer().token_bytes(token)))
      network.marker_tokens.push_back(token);
  }
  return network;
}

std::size_t memory_of(const Network& network) {
  std::size_t bytes =
      network.nodes.capacity() * sizeof(Node) + network.bounds.size() * sizeof(Bounds);
  for (const CharSet& set : network.sets) bytes += sizeof set + set.ranges().size_bytes();
  return bytes;
}

/// The cache keeps a copy.
std::size_t memory_of(const StructuredOutput& output) {
  return size_bytes(output) + output.choices.size() * sizeof(std::string);
}

auto key_of(const StructuredOutput& output) {
  return std::tie(output.kind, output.source, output.choices, output.after, output.tools);
}

/// All that a grammar takes from a format.
using FormatKey = std::tuple<const CallSyntax*, bool, const ReasoningSyntax*, ReasoningStart>;

FormatKey key_of(const ReplyFormat& format) {
  return {format.calls, format.parallel_calls, format.reasoning, format.start};
}

}  // namespace

class GrammarCompiler::Impl {
 public:
  Impl(std::shared_ptr<const Tokenizer> tokenizer, int num_tokens, GrammarLimits limits, Warn warn)
      : tokenizer_(std::move(tokenizer)),
        num_tokens_(num_tokens),
        limits_(limits),
        warn_(std::move(warn)) {}

  std::shared_ptr<const Grammar> compile(const StructuredOutput& output, const ReplyFormat* given,
                                         bool is_in_haste) {
    static const ReplyFormat only_content;
    const ReplyFormat& format = given != nullptr ? *given : only_content;
    if (auto known = recall(output, key_of(format))) return known;
    if (is_in_haste && !is_indexed_) return nullptr;
    try {
      auto made = make(output, format, is_in_haste);
      remember({output, key_of(format), made});
      return made;
    } catch (const GrammarError& error) {
      throw RequestError(output.field, fmt::format("{}: {}", output.field, error.what()));
    } catch (const OutOfWork&) {
      if (is_in_haste) return nullptr;
      throw RequestError(
          output.field,
          fmt::format("{}: too complex: compiling it takes more than the limit of {} steps. Look "
                      "for large repetition counts, a long minLength beside a pattern or a "
                      "format, a large multipleOf, and alternatives that multiply",
                      output.field, limits_.max_work));
    }
  }

 private:
  struct Entry {
    StructuredOutput output;
    FormatKey format;
    std::shared_ptr<const Grammar> grammar;
  };

  std::shared_ptr<const Grammar> make(const StructuredOutput& output, const ReplyFormat& format,
                                      bool is_in_haste) {
    std::call_once(indexing_, [&] {
      const WorkingMemory::Pause pause;
      tokens_ = std::make_shared<const TokenIndex>(tokenizer_, num_tokens_);
      is_indexed_ = true;
    });
    const std::int64_t max_work =
        is_in_haste ? std::min(quick_work, limits_.max_work) : limits_.max_work;
    Omissions omissions;
    Network network = build_network(Builder({max_work, limits_.max_nesting}, tokens_->alphabet()),
                                    output, format, *tokens_, is_in_haste, omissions);
    const std::string causes = fmt::to_string(fmt::join(omissions, "; "));
    if (network.start == fail_node) {
      throw GrammarError(causes.empty() ? "no text that this model can write satisfies it"
                                        : "no text can be sure to satisfy it: " + causes);
    }
    if (warn_ && !causes.empty())
      warn_(fmt::format("{}: some values that the schema allows are never written: {}",
                        output.field, causes));
    return make_token_grammar(hold(std::move(network), memory_of(output)), tokens_, reserve_,
                              limits_.memo_bytes);
  }

  /// Counts the network for as long as it lives: every request in the queue may have its own.
  std::shared_ptr<const Network> hold(Network network, std::size_t source_bytes) {
    const auto is_full = [&] { return *live_bytes_ >= limits_.max_live_bytes; };
    while (is_full() && evict_oldest()) {
    }
    if (is_full()) {
      throw RequestError(
          "",
          fmt::format("the grammars of other requests take {} bytes; the limit is {}",
                      live_bytes_->load(), limits_.max_live_bytes),
          RejectReason::queue_full);
    }
    const std::size_t bytes = memory_of(network) + source_bytes;
    auto owned = std::make_unique<const Network>(std::move(network));
    *live_bytes_ += bytes;  // From here on the deleter runs, even if shared_ptr cannot allocate.
    return {owned.release(), [bytes, live_bytes = live_bytes_](const Network* held) {
              *live_bytes -= bytes;
              delete held;
            }};
  }

  std::shared_ptr<const Grammar> recall(const StructuredOutput& output, const FormatKey& format) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(cache_, [&](const Entry& entry) {
      return entry.format == format && key_of(entry.output) == key_of(output);
    });
    if (found == cache_.end()) return nullptr;
    cache_.splice(cache_.begin(), cache_, found);
    return found->grammar;
  }

  void remember(Entry entry) {
    const std::lock_guard lock(mutex_);
    cache_.push_front(std::move(entry));
    if (cache_.size() > limits_.max_cached) cache_.pop_back();
  }

  bool evict_oldest() {
    const std::lock_guard lock(mutex_);
    if (cache_.empty()) return false;
    cache_.pop_back();
    return true;
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  int num_tokens_;
  GrammarLimits limits_;
  Warn warn_;
  std::shared_ptr<WorkReserve> reserve_ = std::make_shared<WorkReserve>(limits_.reserve_work);
  /// A server that is never asked for a grammar does not pay for the index.
  std::once_flag indexing_;
  std::atomic<bool> is_indexed_ = false;
  std::shared_ptr<const TokenIndex> tokens_;
  std::shared_ptr<std::atomic<std::size_t>> live_bytes_ =
      std::make_shared<std::atomic<std::size_t>>();
  std::mutex mutex_;
  std::list<Entry> cache_;  ///< The latest used first.
};

GrammarCompiler::GrammarCompiler(std::shared_ptr<const Tokenizer> tokenizer, int num_tokens,
                                 GrammarLimits limits, Warn warn)
    : impl_(std::make_unique<Impl>(std::move(tokenizer), num_tokens, limits, std::move(warn))) {}

GrammarCompiler::~GrammarCompiler() = default;

std::shared_ptr<const Grammar> GrammarCompiler::compile(const StructuredOutput& output,
                                                        const ReplyFormat* format) {
  return impl_->compile(output, format, /*is_in_haste=*/false);
}

std::shared_ptr<const Grammar> GrammarCompiler::compile_if_quick(const StructuredOutput& output,
                                                                 const ReplyFormat* format) {
  return impl_->compile(output, format, /*is_in_haste=*/true);
}

std::int64_t size_bytes(const StructuredOutput& output) {
  std::size_t bytes = output.source.size() + output.tools.size();
  for (const std::string& choice : output.choices) bytes += choice.size() + 1;
  return static_cast<std::int64_t>(bytes);
}

}  // namespace troupe
