// Owners of libcurl's objects. Transfers are made by those who include this, and link libcurl.
#pragma once

#include <memory>
#include <string>

#include <curl/curl.h>

#include "core/support/check.hpp"

namespace troupe::curl {

template <auto Release>
struct Releaser {
  void operator()(auto* object) const { Release(object); }
};

using Easy = std::unique_ptr<CURL, Releaser<curl_easy_cleanup>>;

template <class Value>
void set(CURL* curl, CURLoption option, Value value) {
  TROUPE_CHECK(curl_easy_setopt(curl, option, value) == CURLE_OK);
}

class Url {
 public:
  /// CURLUPART_URL parses a whole one.
  [[nodiscard]] CURLUcode set(CURLUPart part, const std::string& text) {
    return curl_url_set(url_.get(), part, text.c_str(), 0);
  }

  /// Empty if it has no such part.
  std::string get(CURLUPart part, unsigned flags = 0) const {
    char* text = nullptr;
    if (curl_url_get(url_.get(), part, &text, flags) != CURLUE_OK) return {};
    return std::unique_ptr<char, Releaser<curl_free>>(text).get();
  }

 private:
  std::unique_ptr<CURLU, Releaser<curl_url_cleanup>> url_{curl_url()};
};

class Headers {
 public:
  void add(const std::string& line) {
    lines_.reset(curl_slist_append(lines_.release(), line.c_str()));
  }
  curl_slist* get() const { return lines_.get(); }

 private:
  std::unique_ptr<curl_slist, Releaser<curl_slist_free_all>> lines_;
};

}  // namespace troupe::curl
