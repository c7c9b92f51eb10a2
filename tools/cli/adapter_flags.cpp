// The flags for LoRA adapters.
#include "tools/cli/serve_sections.hpp"

namespace troupe {

void add_adapter_flags(Section section, ServeOptions& options) {
  EngineOptions& engine = options.engine;
  section.flag("--enable-lora", engine.enable_lora, "Serve LoRA adapters beside the model.");
  section
      .value("--lora-modules", engine.lora_modules,
             "Adapters to load, each NAME=PATH, or JSON with a name and a path. A path may be a "
             "name on huggingface.co.")
      ->default_str("");
  section.value("--max-loras", engine.max_loras, "The most adapters in one step.");
  section.value("--max-lora-rank", engine.max_lora_rank,
                "The greatest rank of an adapter. Default: 512 on the CPU; on a GPU, the greatest "
                "in --lora-modules, and at least 16.");
  section
      .value("--lora-target-modules", engine.lora_target_modules,
             "The modules that adapters may change, such as q_proj. Default: all.")
      ->default_str("");
  section.flag("--allow-runtime-lora-updating", options.api.updates_adapters,
               "Let an admin load and unload adapters while the server runs.");
}

}  // namespace troupe
