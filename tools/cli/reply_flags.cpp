// The flags for what replies hold.
#include "tools/cli/serve_sections.hpp"

namespace troupe {

void add_reply_flags(Section section, ApiOptions& api) {
  section.flag("--enable-force-include-usage", api.force_include_usage,
               "Put usage in every chunk of a streamed completion or chat, and in a last one.");
  section.flag("--return-tokens-as-token-ids", api.tokens_as_ids,
               "Write the tokens in logprobs as token_id:7, unless a request says otherwise.");
  section.flag("--enable-request-id-headers", api.request_id_headers,
               "Give every reply an X-Request-Id header: the request's own, or a random one.");
}

}  // namespace troupe
