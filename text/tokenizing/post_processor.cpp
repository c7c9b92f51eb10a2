#include "text/tokenizing/post_processor.hpp"

#include <algorithm>
#include <string>
#include <string_view>

namespace troupe::tokenizing {
namespace {

/// One of a template's two forms, cut at its texts.
struct TemplateForm {
  std::string texts;                           ///< Their names, in order.
  std::vector<std::vector<TokenId>> parts{1};  ///< The special tokens around them.
  std::vector<int> types;                      ///< Of each special token and text, in order.
};

TemplateForm read_form(const Spec& spec, std::string_view key) {
  TemplateForm form;
  for (const Spec& item : spec[key].elements()) {
    const bool is_text = item["Sequence"].present();
    const Spec fields = item[is_text ? "Sequence" : "SpecialToken"];
    const int type = fields["type_id"].present() ? fields["type_id"].index() : 0;
    if (is_text) {
      form.texts += fields["id"].string();
      form.parts.emplace_back();
      form.types.push_back(type);
      continue;
    }
    for (const Spec& id : spec["special_tokens"][fields["id"].string()]["ids"].elements()) {
      form.parts.back().push_back(id.index());
      form.types.push_back(type);
    }
  }
  return form;
}

std::optional<PairFrame> pair_frame(const TemplateForm& form) {
  if (form.texts != "AB" || form.parts.size() != 3) return std::nullopt;
  if (!std::ranges::is_sorted(form.types) || form.types.back() > 1) return std::nullopt;
  PairFrame frame{form.parts[0], form.parts[1], form.parts[2]};
  if (form.types.back() == 0) return frame;
  const auto count = std::ranges::count(form.types, 0) - std::ssize(frame.before) - 1;
  if (count < 0 || count > std::ssize(frame.between)) return std::nullopt;
  frame.num_of_first_type = static_cast<int>(count);
  return frame;
}

Frame read_template(const Spec& spec) {
  const TemplateForm single = read_form(spec, "single");
  if (single.parts.size() != 2) spec["single"].fail("must hold the text exactly once");
  Frame frame{single.parts[0], single.parts[1]};
  if (spec["pair"].present()) {
    frame.pair = pair_frame(read_form(spec, "pair"));
  } else {  // Each text has its own frame.
    frame.pair = {frame.before, frame.after, frame.after, static_cast<int>(frame.after.size())};
    frame.pair->between.insert(frame.pair->between.end(), frame.before.begin(), frame.before.end());
  }
  return frame;
}

TokenId id_in_pair(const Spec& spec) {
  const std::vector<Spec> fields = spec.elements();
  if (fields.size() != 2) spec.fail("must be a token and its id");
  return fields[1].index();
}

Frame read_frame(const Spec& spec) {
  const std::string_view type = spec["type"].string();
  if (type == "TemplateProcessing") return read_template(spec);
  if (type != "BertProcessing" && type != "RobertaProcessing") {
    spec["type"].refuse(
        "BertProcessing, ByteLevel, RobertaProcessing, Sequence, TemplateProcessing");
  }
  const TokenId first = id_in_pair(spec["cls"]);
  const TokenId last = id_in_pair(spec["sep"]);
  if (type == "BertProcessing") return {{first}, {last}, PairFrame{{first}, {last}, {last}, 1}};
  return {{first}, {last}, PairFrame{{first}, {last, last}, {last}}};
}

}  // namespace

Frame read_post_processor(const Spec& spec) {
  std::optional<Frame> frame;
  for (const Spec& component : spec.components("processors")) {
    if (component["type"].string() == "ByteLevel") continue;  // It changes only offsets.
    if (frame) component.fail("is a second template, and only one is supported");
    frame = read_frame(component);
  }
  return frame.value_or(Frame{});
}

}  // namespace troupe::tokenizing
