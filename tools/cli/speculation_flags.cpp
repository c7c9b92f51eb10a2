// The flags for drafts.
#include "tools/cli/serve_sections.hpp"

namespace troupe {

void add_speculation_flags(Section section, EngineOptions& engine) {
  std::string& config = engine.speculative_config;
  section.flag("--speculation", engine.speculation,
               "Check drafts of the next tokens, which changes none of them. A GPU does so only "
               "with --speculative-config.");
  section.object(
      "--speculative-config", config,
      R"(Where drafts come from, such as {"model": "./small", "num_speculative_tokens": 3}.)");
  section.key_of("--spec-method", config, "method",
                 "Its method: ngram, suffix, draft_model or mtp.");
  section.key_of("--spec-model", config, "model", "Its draft model.");
  section
      .key_of("--spec-tokens", config, "num_speculative_tokens", "Its number of tokens in a draft.")
      ->type_name("INT");
}

}  // namespace troupe
