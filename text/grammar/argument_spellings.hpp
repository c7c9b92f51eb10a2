// How a call's arguments are spelled, where that is not as in JSON.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/json_syntax.hpp"
#include "text/syntax/syntax.hpp"

namespace troupe::grammar {

/// JSON, but perhaps with Python's words.
class WordSpelling : public JsonSyntax {
 public:
  WordSpelling(Builder& builder, const ArgumentSyntax& syntax)
      : JsonSyntax(builder), arguments_(syntax) {}

  NodeId scalars(std::vector<std::string> texts) override;

 protected:
  const ArgumentSyntax& arguments() const { return arguments_; }

 private:
  const ArgumentSyntax& arguments_;
};

/// Keys have no quotes, so some cannot be written.
class BareKeySpelling : public WordSpelling {
 public:
  using WordSpelling::WordSpelling;

  NodeId name(std::string_view name, NodeId next) override;
  NodeId other_name(std::optional<NodeId> texts, NodeId next) override;
};

/// The outermost object, whose entries are the call's parameters.
class ParameterSpelling final : public BareKeySpelling {
 public:
  using BareKeySpelling::BareKeySpelling;

  NodeId comma(NodeId next) override;
  NodeId colon(NodeId next) override;
  NodeId open(char bracket, NodeId members, NodeId if_empty) override;
  NodeId close(char bracket, NodeId next) override;
};

/// Strings have no escapes, so only those among `writable` can be written. They lie between the
/// syntax's quotes or, if it is tagged, run to the end of the entry.
class RawSpelling final : public BareKeySpelling {
 public:
  RawSpelling(Builder& builder, const ArgumentSyntax& syntax, NodeId writable)
      : BareKeySpelling(builder, syntax), writable_(writable) {}

  NodeId any_string(Bounds length, NodeId next) override;
  NodeId value(const boost::json::value& value, NodeId next) override;

  NodeId open_string(NodeId next) override;
  NodeId close_string(NodeId next) override;

 private:
  NodeId writable_among(NodeId texts) override;
  Spelling spelling_of(int set) override { return {.unescaped = set}; }

  NodeId writable_;
};

}  // namespace troupe::grammar
