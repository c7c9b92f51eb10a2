#include "model/hub/hub.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <future>
#include <set>
#include <thread>

#include <spdlog/spdlog.h>

#include "model/checkpoint/file.hpp"
#include "model/hub/hub_cache.hpp"
#include "model/hub/hub_settings.hpp"
#include "tests/model/hub/mock_hub.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"
#include "tests/support/gguf_bytes.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;
using Seconds = std::vector<std::int64_t>;

void set_variable(const char* name, const std::string& value) {
  ::setenv(name, value.c_str(), 1);
}

Names names_in(const fs::path& folder) {
  Names names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

std::string counting_text() {
  std::string text;
  for (int i = 0; text.size() < 1000; ++i) text += std::to_string(i);
  return text;
}

void hang_up(const HttpRequest& /*request*/, HttpResponse& response) {
  response = {};
}

void cut_body(HttpResponse& response, std::size_t bytes) {
  response.headers["Content-Length"] = std::to_string(response.body.size());
  response.body = response.body.substr(0, bytes);
}

std::string gguf_part(int index, int count) {
  const boost::json::object keys{{"general.architecture", "llama"},
                                 {"llama.block_count", 1},
                                 {"llama.context_length", 8},
                                 {"llama.embedding_length", 8},
                                 {"llama.attention.head_count", 1},
                                 {"llama.attention.layer_norm_rms_epsilon", 1e-5},
                                 {"split.no", index},
                                 {"split.count", count}};
  return GgufWriter(keys, {}).bytes();
}

/// Points the environment at a mock hub and an empty home, and away from the user's own.
struct Hub {
  Hub() {
    spdlog::set_level(spdlog::level::err);
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH",
                             "HUGGING_FACE_HUB_TOKEN", "HF_HUB_DISABLE_IMPLICIT_TOKEN",
                             "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_SYMLINKS"}) {
      ::unsetenv(name);
    }
    set_variable("HF_HOME", home.path());
    set_variable("HF_ENDPOINT", hub.url() + "/");
    set_variable("HF_HUB_ETAG_TIMEOUT", "1500000000");
    set_variable("no_proxy", "127.0.0.1,127.0.0.2");
    hub.set_files({{"config.json", "{}"},
                   {"tokenizer.json", "[]"},
                   {"model.safetensors", weights},
                   {"README.md", "unused"}});
  }

  /// Notes each wait before a retry, and takes no time over it.
  ModelFolder locate(HubOptions options = {}) {
    options.wait = [this](std::chrono::seconds time) { waits.push_back(time.count()); };
    return locate_model(MockHub::model, options);
  }

  void set_storage_fault(const std::function<void(HttpResponse&)>& fault) {
    hub.set_fault([fault](const HttpRequest& request, HttpResponse& response) {
      if (MockHub::is_for_storage(request)) fault(response);
    });
  }

  /// The Range header of each request for a large file since the last call.
  std::vector<std::string> take_ranges() {
    std::vector<std::string> ranges;
    for (const HttpRequest& request : hub.take_requests()) {
      if (MockHub::is_for_storage(request)) ranges.push_back(request.header("Range"));
    }
    return ranges;
  }

  void check_clean_failure(const std::string& cause) {
    CHECK_THROWS_WITH(locate(), contains(cause));
    CHECK_FALSE(fs::exists(root / "refs/main"));
    CHECK_FALSE(fs::exists(blob));
    CHECK_FALSE(fs::is_symlink(snapshot / "model.safetensors"));
  }

  Seconds waits;
  ScratchFolder home;
  MockHub hub;
  std::string weights = counting_text();
  fs::path root = home.path() / "hub/models--owner--model";
  fs::path snapshot = root / "snapshots" / MockHub::commit;
  fs::path blob = root / "blobs" / sha256(weights);
  fs::path partial = blob.string() + ".incomplete";
};

}  // namespace

TEST_CASE_METHOD(Hub, "the files that a model needs land in the standard layout") {
  const ModelFolder folder = locate();
  CHECK(folder.path() == snapshot);
  CHECK(names_in(snapshot) == Names{"config.json", "model.safetensors", "tokenizer.json"});
  CHECK(folder.read("model.safetensors") == weights);
  CHECK(fs::read_symlink(snapshot / "model.safetensors") == "../../blobs/" + sha256(weights));
  CHECK(names_in(root / "blobs") ==
        Names{sha256(weights), sha256("{}").substr(0, 40), sha256("[]").substr(0, 40)});
  CHECK(read_file(root / "refs/main") == MockHub::commit);
  CHECK(fs::exists(root / ".no_exist" / MockHub::commit / "chat_template.jinja"));
}

TEST_CASE_METHOD(Hub, "the template for tools lands in its own folder") {
  hub.set_files({{"config.json", "{}"}, {"model.safetensors", weights}, {"tool_use.jinja", "a"}});
  CHECK(locate().read("additional_chat_templates/tool_use.jinja") == "a");
}

TEST_CASE_METHOD(Hub, "an embedder's modules are fetched, even into a cache that lacks only them") {
  hub.set_files({{"config.json", "{}"},
                 {"tokenizer.json", "[]"},
                 {"model.safetensors", weights},
                 {"sentence_bert_config.json", "{}"},
                 {"modules.json", R"([{"path": "1", "type": "sentence_transformers.Pooling"},
                                      {"path": "2", "type": "sentence_transformers.Dense"}])"}});
  CHECK(names_in(locate({.weights = false}).path() / "2") == Names{"config.json"});
  fs::remove(snapshot / GENERATE("modules.json", "1/config.json", "sentence_bert_config.json"));
  CHECK(names_in(locate().path()) == Names{"1", "2", "config.json", "model.safetensors",
                                           "modules.json", "sentence_bert_config.json",
                                           "tokenizer.json"});
  CHECK(names_in(snapshot / "1") == Names{"config.json"});
  CHECK(names_in(snapshot / "2") == Names{"config.json", "model.safetensors"});
  hub.take_requests();
  locate();
  CHECK(hub.take_requests().empty());
}

TEST_CASE_METHOD(Hub, "an embedder does not start from a cache that may lack its modules") {
  const auto [name, embeds] = GENERATE(table<std::string, bool>({{"BertModel", true},
                                                                 {"RobertaForMaskedLM", true},
                                                                 {"GPT2LMHeadModel", false},
                                                                 {"LlamaForCausalLM", false}}));
  hub.set_files({{"config.json", R"({"architectures": [")" + name + "\"]}"},
                 {"tokenizer.json", "[]"},
                 {"model.safetensors", weights}});
  locate();
  const fs::path missing = root / ".no_exist" / MockHub::commit;
  fs::remove(missing / "chat_template.jinja");
  hub.set_fault(hang_up);
  if (GENERATE(true, false)) set_variable("HF_HUB_OFFLINE", "1");
  CHECK(locate().path() == snapshot);
  fs::remove(missing / "modules.json");
  CHECK(locate({.weights = false}).path() == snapshot);
  if (embeds) {
    CHECK_THROWS_WITH(locate(), contains("lacks modules.json") && contains(snapshot.string()));
  } else {
    CHECK(locate().path() == snapshot);
  }
}

TEST_CASE_METHOD(Hub, "a token that is given stands for the environment's") {
  set_variable("HF_TOKEN", "theirs");
  locate({.token = " mine\n"});
  CHECK(hub.take_requests().at(0).header("Authorization") == "Bearer mine");
}

TEST_CASE_METHOD(Hub, "a cached model is found without a request") {
  const std::string revision = GENERATE(as<std::string>(), "main", "refs/pr/1", MockHub::commit);
  locate({revision});
  hub.take_requests();
  CHECK(locate({revision}).path() == snapshot);
  CHECK(hub.take_requests().empty());
}

TEST_CASE_METHOD(Hub, "a cache that says nothing of a template for tools needs no request") {
  locate();
  REQUIRE(fs::remove_all(root / ".no_exist" / MockHub::commit / "additional_chat_templates") > 0U);
  hub.take_requests();
  CHECK(locate().path() == snapshot);
  CHECK(hub.take_requests().empty());
}

TEST_CASE_METHOD(Hub, "a folder is used as it is, and a path that is none is not looked up") {
  CHECK(locate_model(home.path(), {}).path() == home.path());
  CHECK_THROWS_WITH(
      locate_model(GENERATE(as<std::string>(), "./missing", "/missing", "a/b/c", "../b", ""), {}),
      contains("cannot open the model folder"));
  CHECK(hub.take_requests().empty());
}

TEST_CASE_METHOD(Hub, "the option chooses the cache before HF_HUB_CACHE does") {
  set_variable("HF_HUB_CACHE", home.path() / "variable");
  const fs::path inside = snapshot.lexically_relative(home.path() / "hub");
  CHECK(locate().path() == home.path() / "variable" / inside);
  CHECK(locate({.cache_dir = home.path() / "option"}).path() == home.path() / "option" / inside);
}

TEST_CASE_METHOD(Hub, "variables in the cache's path are filled in as by os.path.expandvars") {
  set_variable("TROUPE_DISK", "/disk");
  set_variable("HF_HOME", "$TROUPE_DISK/a${TROUPE_DISK}b");
  CHECK(read_hub_settings().cache_dir == "/disk/a/diskb/hub");
  const std::string unchanged = "/$TROUPE_DISK_2/${TROUPE_UNSET}/$/${}/${TROUPE_DISK/$";
  set_variable("HF_HUB_CACHE", unchanged);
  CHECK(read_hub_settings().cache_dir == unchanged);
}

TEST_CASE("the token may follow a mirror's redirect only to Hugging Face's own hub, over TLS") {
  const std::string mirror = "http://mirror.test:8080";
  for (const char* url :
       {"http://mirror.test:8080/a", "https://huggingface.co/a", "https://HF.co:443"})
    CHECK(may_have_token(url, mirror));
  for (const char* url : {"http://mirror.test/a", "http://huggingface.co", "https://hf.co:8443",
                          "https://cdn.hf.co", "https://hf.co.test", "https://hf.co@a.test", ""})
    CHECK_FALSE(may_have_token(url, mirror));
}

TEST_CASE_METHOD(Hub, "weights are fetched only once they are asked for") {
  CHECK(names_in(locate({.weights = false}).path()) == Names{"config.json", "tokenizer.json"});
  CHECK(locate().read("model.safetensors") == weights);
}

TEST_CASE_METHOD(Hub, "a repository with only a tokenizer serves as one, but not as a model") {
  hub.set_files({{"tokenizer.json", "[]"}});
  CHECK(locate({.weights = false}).read("tokenizer.json") == "[]");
  CHECK_THROWS_WITH(locate(), contains("owner/model has no config.json"));
}

TEST_CASE_METHOD(Hub,
                 "vocab.json and merges.txt are fetched only where tokenizer.json is missing") {
  std::map<std::string, std::string> files{{"vocab.json", "{}"}, {"merges.txt", "a b"}};
  Names expected{"merges.txt", "vocab.json"};
  if (GENERATE(false, true)) {
    files["tokenizer.json"] = "[]";
    expected = {"tokenizer.json"};
  }
  hub.set_files(files);
  CHECK(names_in(locate({.weights = false}).path()) == expected);
  hub.take_requests();
  locate({.weights = false});
  CHECK(hub.take_requests().empty());
  fs::remove(snapshot / *expected.begin());
  CHECK(names_in(locate({.weights = false}).path()) == expected);
}

TEST_CASE_METHOD(Hub, "an index brings the shards that it lists, from inside the repository") {
  const auto list = [&](const std::string& file) {
    hub.set_files({{"config.json", "{}"},
                   {"a.safetensors", "A"},
                   {"b.safetensors", "B"},
                   {"c.safetensors", "C"},
                   {"model.safetensors.index.json",
                    R"({"weight_map": {"v": "a.safetensors", "w": ")" + file + "\"}}"}});
  };
  SECTION("all there") {
    list("b.safetensors");
    CHECK(names_in(locate().path()) ==
          Names{"a.safetensors", "b.safetensors", "config.json", "model.safetensors.index.json"});
    hub.take_requests();
    locate();
    CHECK(hub.take_requests().empty());
  }
  SECTION("one missing") {
    list("d.safetensors");
    check_clean_failure("has no d.safetensors");
  }
  SECTION("one outside") {
    list("../b.safetensors");
    check_clean_failure("beside the index");
    CHECK(take_ranges().empty());
  }
}

TEST_CASE_METHOD(Hub, "the token goes to the hub and not to the host that it redirects to") {
  SECTION("from the variable") {
    set_variable("HF_TOKEN", "made-up");
  }
  SECTION("from the file") {
    write_file(home.path() / "token", "made-up\n");
  }
  SECTION("from a file that Notepad saved") {
    write_file(home.path() / "token", "\xEF\xBB\xBFmade-up\r\n");
  }
  SECTION("from a file that PowerShell saved") {
    write_file(home.path() / "token", {"\xFF\xFEm\0a\0d\0e\0-\0u\0p\0\r\0\n\0", 20});
  }
  locate();
  const std::vector<HttpRequest> requests = hub.take_requests();
  CHECK(std::ranges::count_if(requests, MockHub::is_for_storage) == 1);
  for (const HttpRequest& request : requests) {
    CHECK(request.header("Authorization") ==
          (MockHub::is_for_storage(request) ? "" : "Bearer made-up"));
  }
}

TEST_CASE_METHOD(Hub, "a model that cannot be had names the cause and leaves nothing behind") {
  const auto answer_with = [&](const HttpResponse& answer) {
    hub.set_fault([answer](const HttpRequest&, HttpResponse& response) { response = answer; });
  };
  CHECK_THROWS_WITH(locate_model("owner/other", {}),
                    contains("owner/other is neither a folder nor a model"));
  CHECK_THROWS_WITH(locate({"v9"}), contains("has no revision v9"));
  CHECK_THROWS_WITH(locate({"../x"}), contains("--revision"));
  answer_with({403, {{"X-Error-Code", "GatedRepo"}}});
  CHECK_THROWS_WITH(locate(), contains("is gated") && contains("set HF_TOKEN"));
  answer_with({503});
  CHECK_THROWS_WITH(locate(), contains("HTTP status 503"));
  answer_with({200, {{"X-Repo-Commit", "../x"}}});
  CHECK_THROWS_WITH(locate(), contains("named no commit"));
  answer_with({200, {{"X-Repo-Commit", MockHub::commit}, {"ETag", "../x"}}});
  CHECK_THROWS_WITH(locate(), contains("no usable ETag"));
  answer_with({307, {{"Location", "/owner/other/resolve/main/config.json"}}});
  CHECK_THROWS_WITH(locate(), contains("more than 10 redirects"));
  hub.set_fault(hang_up);
  CHECK_THROWS_WITH(locate(), contains("cannot reach " + hub.url()));
  CHECK(names_in(home.path()).empty());
}

TEST_CASE_METHOD(Hub, "a passing fault is retried five times, from 1 s doubling to 8 s") {
  const int status = GENERATE(0, 408, 429, 500, 502, 503, 504);
  const bool is_download = GENERATE(false, true);
  const int failures = GENERATE(5, 6);
  CAPTURE(status, is_download, failures);
  hub.set_fault([=, left = failures](const HttpRequest& request, HttpResponse& response) mutable {
    if (MockHub::is_for_storage(request) == is_download && left-- > 0) response = {status};
  });
  if (failures == 5) {
    CHECK(locate().read("model.safetensors") == weights);
  } else {
    check_clean_failure(status == 0 ? "Empty reply" : "HTTP status " + std::to_string(status));
  }
  CHECK(waits == Seconds{1, 2, 4, 8, 8});
}

TEST_CASE_METHOD(Hub, "a retry waits as long as the hub asks, and a second more") {
  const auto row = GENERATE(table<HttpResponse, int>({
      {{503, {{"Retry-After", "20"}}}, 21},
      {{429, {{"RateLimit", R"("resolvers";r=0;t=55)"}, {"Retry-After", "20"}}}, 56},
      {{429, {{"RateLimit", R"("resolvers"; r=7; t=55)"}}}, 1},
      {{429, {{"Retry-After", "Wed, 21 Oct 2015 07:28:00 GMT"}}}, 1},
      {{429, {{"Retry-After", "9223372036854775807"}}}, 3601},
  }));
  hub.set_fault([row, is_first = true](const HttpRequest&, HttpResponse& response) mutable {
    if (std::exchange(is_first, false)) response = std::get<0>(row);
  });
  locate();
  CHECK(waits == Seconds{std::get<1>(row)});
}

TEST_CASE_METHOD(Hub, "a refusal is not retried, nor is anything for a model that is cached") {
  locate();
  fs::remove_all(root / ".no_exist");
  hub.set_fault([](const HttpRequest&, HttpResponse& response) { response = {503}; });
  CHECK(locate().path() == snapshot);
  hub.set_fault([](const HttpRequest&, HttpResponse& response) { response = {403}; });
  CHECK_THROWS_WITH(locate({"v2"}), contains("HTTP status 403"));
  CHECK(waits.empty());
}

TEST_CASE_METHOD(Hub, "a download's retries are counted afresh after any progress") {
  set_storage_fault([count = 0](HttpResponse& response) mutable {
    cut_body(response, ++count % 4 == 0 ? 400 : 0);
  });
  CHECK(locate().read("model.safetensors") == weights);
  CHECK(waits == Seconds{1, 2, 4, 1, 2, 4, 1, 2, 4});
}

TEST_CASE_METHOD(Hub, "a server that ignores ranges and never gets further is given up on") {
  set_storage_fault([this, count = 0](HttpResponse& response) mutable {
    response = {200, {}, weights};
    cut_body(response, ++count % 2 == 0 ? 200 : 400);
  });
  check_clean_failure("was interrupted");
}

TEST_CASE_METHOD(Hub, "a file whose length a HEAD does not give is fetched whole") {
  const std::string length = GENERATE("", "0");
  hub.set_fault([length, cuts = 1](const HttpRequest& request, HttpResponse& response) mutable {
    response.headers.erase("X-Linked-Size");
    if (request.is_head()) {
      response.headers["Content-Length"] = length;
    } else if (MockHub::is_for_storage(request) && cuts-- > 0) {
      cut_body(response, 400);
    }
  });
  CHECK(locate().read("config.json") == "{}");
  CHECK(locate().read("model.safetensors") == weights);
  CHECK(waits == Seconds{1});
}

TEST_CASE_METHOD(Hub, "shards with no index are found in the repository's list of files") {
  const std::string second = "model-00002-of-00002.safetensors";
  std::map<std::string, std::string> files{{"config.json", "{}"},
                                           {"consolidated-00001-of-00001.safetensors", "C"},
                                           {"../model-00001-of-00001.safetensors", "D"},
                                           {"model-00001-of-00002.safetensors", "A"}};
  hub.set_files(files);
  check_clean_failure("has no " + second);
  files[second] = "B";
  hub.set_files(files);
  CHECK(names_in(locate().path()) ==
        Names{"config.json", "model-00001-of-00002.safetensors", second});
  hub.take_requests();
  locate();
  CHECK(hub.take_requests().empty());
}

TEST_CASE_METHOD(Hub, "the files beside tokenizer.json are fetched with it") {
  hub.set_files({{"tokenizer.json", "1"}, {"added_tokens.json", "2"}, {"chat_template.json", "3"}});
  CHECK(names_in(locate({.weights = false}).path()) ==
        Names{"added_tokens.json", "chat_template.json", "tokenizer.json"});
}

TEST_CASE_METHOD(Hub, "ModelOpt's settings are fetched with the weights") {
  hub.set_files({{"config.json", "1"}, {"hf_quant_config.json", "2"}, {"model.safetensors", "3"}});
  CHECK(names_in(locate().path()) ==
        Names{"config.json", "hf_quant_config.json", "model.safetensors"});
}

TEST_CASE_METHOD(Hub, "a model with an adapter is refused before its weights are fetched") {
  hub.set_files(
      {{"config.json", "{}"}, {"adapter_config.json", "[]"}, {"model.safetensors", weights}});
  check_clean_failure("has adapter_config.json");
  CHECK(locate({.weights = false}).path() == snapshot);
}

TEST_CASE_METHOD(Hub, "without symbolic links the snapshot holds the files") {
  const bool has_blob = GENERATE(false, true);
  if (has_blob) {
    locate();
    fs::remove_all(snapshot);
  }
  set_variable("HF_HUB_DISABLE_SYMLINKS", "1");
  CHECK(locate().read("model.safetensors") == weights);
  CHECK_FALSE(fs::is_symlink(snapshot / "model.safetensors"));
  CHECK(fs::exists(blob) == has_blob);
}

TEST_CASE_METHOD(Hub, "a model with only pickled weights says how to convert them") {
  hub.set_files({{"config.json", "{}"}, {"pytorch_model.bin", "pickle"}});
  check_clean_failure("save_pretrained");
}

TEST_CASE_METHOD(Hub, "HF_HUB_OFFLINE forbids every request") {
  set_variable("HF_HUB_OFFLINE", "True");
  check_clean_failure("HF_HUB_OFFLINE");
  CHECK(hub.take_requests().empty());
}

TEST_CASE_METHOD(Hub,
                 "another program's partial cache is completed, or used when the hub is away") {
  locate();
  fs::remove_all(root / ".no_exist");
  fs::remove(snapshot / "tokenizer.json");
  hub.take_requests();
  SECTION("online") {
    CHECK(locate().read("tokenizer.json") == "[]");
    CHECK(take_ranges().empty());
  }
  SECTION("unreachable") {
    hub.set_fault(hang_up);
    CHECK(locate().path() == snapshot);
  }
  SECTION("offline") {
    set_variable("HF_HUB_OFFLINE", "1");
    CHECK(locate().path() == snapshot);
    CHECK(hub.take_requests().empty());
  }
}

TEST_CASE_METHOD(Hub, "a 404 that gives no reason is not remembered as a missing file") {
  const std::string failing = GENERATE(as<std::string>(), "/resolve/", "/small/");
  hub.set_fault([failing](const HttpRequest& request, HttpResponse& response) {
    const std::string path = request.path();
    if (path.find(failing) != std::string::npos && path.ends_with("/tokenizer.json"))
      response = {404};
  });
  CHECK_FALSE(locate().contains("tokenizer.json"));
  CHECK_FALSE(fs::exists(root / ".no_exist" / MockHub::commit / "tokenizer.json"));
  hub.set_fault(nullptr);
  hub.take_requests();
  CHECK(locate().read("tokenizer.json") == "[]");
  for (const HttpRequest& request : hub.take_requests())
    CHECK_THAT(request.path(), !contains("/main"));  // Which may have moved on to other weights.
}

TEST_CASE_METHOD(Hub, "a deleted blob is fetched again") {
  locate();
  fs::remove(blob);
  CHECK(locate().read("model.safetensors") == weights);
}

TEST_CASE_METHOD(Hub, "a truncated blob is fetched again once its name is deleted") {
  locate();
  fs::resize_file(blob, 400);
  fs::remove(snapshot / "model.safetensors");
  CHECK(locate().read("model.safetensors") == weights);
}

TEST_CASE_METHOD(Hub, "a revision that was saved with a line ending is found without a request") {
  locate();
  write_file(root / "refs/main", MockHub::commit + GENERATE(as<std::string>(), "\n", "\r\n"));
  hub.take_requests();
  CHECK(locate().path() == snapshot);
  CHECK(hub.take_requests().empty());
}

TEST_CASE_METHOD(Hub, "a connection that keeps dropping is resumed while it makes progress") {
  set_storage_fault([](HttpResponse& response) { cut_body(response, 400); });
  CHECK(locate().read("model.safetensors") == weights);
  CHECK(take_ranges() == std::vector<std::string>{"", "bytes=400-", "bytes=800-"});
}

TEST_CASE_METHOD(Hub, "an interrupted download is resumed by the next start") {
  set_storage_fault(
      [](HttpResponse& response) { cut_body(response, response.status == 200 ? 400 : 0); });
  check_clean_failure("model.safetensors was interrupted at 400 of");
  hub.take_requests();
  SECTION("where it stopped") {
    hub.set_fault(nullptr);
  }
  SECTION("from the beginning if the server ignores ranges") {
    set_storage_fault([&](HttpResponse& response) { response = {200, {}, weights}; });
  }
  CHECK(locate().read("model.safetensors") == weights);
  CHECK(take_ranges() == std::vector<std::string>{"bytes=400-"});
  CHECK_FALSE(fs::exists(partial));
}

TEST_CASE_METHOD(Hub, "the file of a download that was killed is resumed, but no other program's") {
  const fs::path left = blob.string() + ".troupe-0123abcd.incomplete";
  const fs::path foreign = blob.string() + ".0123abcd.incomplete";
  fs::create_directories(blob.parent_path());
  write_file(foreign, std::string(900, '\0'));
  write_file(left, weights.substr(0, 400));
  fs::last_write_time(left, fs::file_time_type::clock::now() - std::chrono::minutes(1));
  CHECK(locate().read("model.safetensors") == weights);
  CHECK(take_ranges() == std::vector<std::string>{"bytes=400-"});
  CHECK_FALSE(fs::exists(left));
  CHECK(fs::file_size(foreign) == 900U);
}

TEST_CASE_METHOD(Hub, "two downloads that no lock keeps apart both give the whole file") {
  // The second goes first, while the first has stalled half-way. Deleting the locks lets it in.
  const bool looks_abandoned = GENERATE(false, true);
  const std::string etag = sha256(weights);
  HubCache cache(home.path() / "hub", MockHub::model, /*uses_links=*/true);
  const auto add = [&](const std::function<void(File&)>& complete) {
    cache.add_file(MockHub::commit, "weights", etag, std::ssize(weights), complete);
  };
  add([&](File& first) {
    first.append(weights.substr(0, 400));
    fs::remove_all(home.path() / "hub/.locks");
    std::jthread writer;
    if (looks_abandoned) {
      fs::last_write_time(first.path(), fs::file_time_type::clock::now() - std::chrono::minutes(1));
    } else {
      writer = std::jthread([&] {
        std::this_thread::sleep_for(std::chrono::seconds(1));
        first.append(weights.substr(400));
      });
    }
    add([&](File& second) {
      CHECK(second.path() != first.path());
      CHECK(second.size() == (looks_abandoned ? 400 : 0));
      second.append(weights.substr(second.size()));
    });
  });
  CHECK(read_file(snapshot / "weights") == weights);
  CHECK(names_in(root / "blobs") == Names{etag});
}

TEST_CASE_METHOD(Hub, "a download whose file was adopted does not take it back") {
  const fs::path left = blob.string() + ".troupe-0123abcd.incomplete";
  const fs::path rival = blob.string() + ".troupe-4567abcd.incomplete";
  fs::create_directories(blob.parent_path());
  write_file(left, weights.substr(0, 400));
  fs::last_write_time(left, fs::file_time_type::clock::now() - std::chrono::minutes(1));
  std::vector<std::int64_t> starts;
  HubCache cache(home.path() / "hub", MockHub::model, /*uses_links=*/true);
  cache.add_file(MockHub::commit, "weights", sha256(weights), std::ssize(weights), [&](File& own) {
    starts.push_back(own.size());
    if (starts.size() == 1) return fs::rename(own.path(), rival);
    own.append(weights.substr(own.size()));
  });
  CHECK(starts == std::vector<std::int64_t>{400, 0});
  CHECK(fs::exists(rival));
  CHECK(read_file(snapshot / "weights") == weights);
}

TEST_CASE_METHOD(Hub, "a damaged download is discarded, and the next one is whole") {
  SECTION("changed") {
    set_storage_fault([](HttpResponse& response) { response.body[7] = 'x'; });
    check_clean_failure("SHA-256");
  }
  SECTION("too long") {
    set_storage_fault([](HttpResponse& response) { response.body += 'x'; });
    check_clean_failure("longer than the announced");
  }
  hub.set_fault(nullptr);
  CHECK(locate().read("model.safetensors") == weights);
}

TEST_CASE_METHOD(Hub, "a full disk is named") {
  SECTION("before the download") {
    hub.set_fault([](const HttpRequest&, HttpResponse& response) {
      if (response.status == 302) response.headers["X-Linked-Size"] = "4000000000000000000";
    });
    check_clean_failure("the disk is too full for model.safetensors");
  }
  SECTION("during it") {
    fs::create_directories(partial.parent_path());
    fs::create_symlink("/dev/full", partial);
    check_clean_failure("No space left on device");
  }
}

TEST_CASE_METHOD(Hub, "a cache that cannot be written is named") {
  write_file(home.path() / "hub", "a file in the way");
  CHECK_THROWS_WITH(locate(), contains("cannot write") && contains("Not a directory"));
}

TEST_CASE_METHOD(Hub, "a download waits for whoever holds the lock, and uses what they fetched") {
  const fs::path locks = home.path() / "hub/.locks/models--owner--model";
  fs::create_directories(locks);
  fs::create_directories(blob.parent_path());
  std::future<ModelFolder> waiting;
  {
    File lock(locks / (sha256(weights) + ".lock"), File::Mode::append);
    lock.lock();
    waiting = std::async(std::launch::async, [this] { return locate(); });
    CHECK(waiting.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout);
    write_file(blob, weights);
    fs::remove(lock.path());
  }
  CHECK(waiting.get().read("model.safetensors") == weights);
  CHECK(take_ranges().empty());
}

TEST_CASE_METHOD(Hub, "a type after the name fetches that GGUF model alone, and only once") {
  hub.set_files({{"m-Q4_K_M.gguf", gguf_part(0, 1)},
                 {"m-Q8_0-00001-of-00002.gguf", gguf_part(0, 2)},
                 {"m-Q8_0-00002-of-00002.gguf", gguf_part(1, 2)},
                 {"m-Q2_K-00001-of-00002.gguf", gguf_part(0, 2)}});
  const auto locate_tag = [](const std::string& tag) {
    return locate_model(MockHub::model + (":" + tag), {});
  };
  CHECK_THROWS_WITH(locate(), contains("write owner/model:Q4_K_M"));
  CHECK_THROWS_WITH(locate({.gguf = true}), contains("several GGUF models"));
  CHECK_THROWS_WITH(locate_tag("Q6_K"), contains("for Q6_K") && contains("m-Q4_K_M.gguf"));
  CHECK_THROWS_WITH(locate_tag("Q2_K"), contains("has no m-Q2_K-00002-of-00002.gguf"));

  CHECK(locate_tag("Q4_K_M").path() == snapshot / "m-Q4_K_M.gguf");
  CHECK(names_in(snapshot) == Names{"m-Q4_K_M.gguf"});
  CHECK(locate_tag("q8_0").path() == snapshot / "m-Q8_0-00001-of-00002.gguf");
  hub.take_requests();
  CHECK_THAT(locate_tag("Q8_0").read("config.json"), contains(R"("model_type":"llama")"));
  CHECK(hub.take_requests().empty());

  fs::remove(snapshot / "m-Q8_0-00002-of-00002.gguf");
  set_variable("HF_HUB_OFFLINE", "1");
  CHECK(locate_tag("Q4_K_M").packed() != nullptr);
  CHECK_THROWS_WITH(locate_tag("Q8_0"), contains("HF_HUB_OFFLINE forbids"));
  ::unsetenv("HF_HUB_OFFLINE");
  CHECK(locate_tag("Q8_0").packed() != nullptr);
}

TEST_CASE_METHOD(Hub, "a listed GGUF file may be in a folder, but not outside the snapshot") {
  hub.set_files({{"m-Q8_0.gguf", gguf_part(0, 1)}});
  hub.set_fault([](const HttpRequest& request, HttpResponse& response) {
    if (!request.path().starts_with("/api/")) return;
    response.body = R"({"siblings": [{"rfilename": "Q8_0/m-Q8_0.gguf"},
                                     {"rfilename": "../a-Q8_0.gguf"}]})";
  });
  CHECK(locate({.gguf = true}).path() == snapshot / "Q8_0/m-Q8_0.gguf");
  hub.set_fault(hang_up);
  CHECK(locate_model("owner/model:Q8_0", {}).path() == snapshot / "Q8_0/m-Q8_0.gguf");
}

TEST_CASE_METHOD(Hub, "a hub that lists no files still gives a GGUF file by its name") {
  hub.set_files({{"m-Q8_0.gguf", gguf_part(0, 1)}});
  hub.set_fault([](const HttpRequest& request, HttpResponse& response) {
    if (request.path().starts_with("/api/")) response = {404};
  });
  CHECK_THROWS_WITH(locate_model("owner/model:Q8_0", {}), contains("owner/model:FILE.gguf"));
  CHECK(locate_model("owner/model:m-Q8_0.gguf", {}).path() == snapshot / "m-Q8_0.gguf");
}

}  // namespace troupe::test
