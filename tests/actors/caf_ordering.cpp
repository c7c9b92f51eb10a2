// Shows ThreadSanitizer the order that CAF keeps. Debian's library is not instrumented, so its
// mailboxes and reference counts would look like races. Linked into a program, these definitions
// take the place of the library's. They add no order that CAF lacks, so a true race still shows.
#include <utility>

#include <caf/scheduled_actor.hpp>
#include <dlfcn.h>

// NOLINTBEGIN(readability-identifier-naming): the names are the sanitizer's.
extern "C" void __tsan_acquire(void* address);
extern "C" void __tsan_release(void* address);
// NOLINTEND(readability-identifier-naming)

namespace caf {
namespace {

template <class Signature>
Signature* in_library(const char* symbol) {
  return reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, symbol));
}

/// An actor moves between threads, but runs on one at a time.
class Turn {
 public:
  explicit Turn(scheduled_actor* actor) : actor_(actor) { __tsan_acquire(actor_); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { __tsan_release(actor_); }

 private:
  scheduled_actor* actor_;
};

}  // namespace

void scheduled_actor::enqueue(mailbox_element_ptr ptr, execution_unit* eu) {
  static auto* const next =
      in_library<void(scheduled_actor*, mailbox_element_ptr, execution_unit*)>(
          "_ZN3caf15scheduled_actor7enqueueESt10unique_ptrINS_15mailbox_elementENS_"
          "6detail8disposerEEPNS_"
          "14execution_unitE");
  __tsan_release(ptr.get());
  next(this, std::move(ptr), eu);
}

scheduled_actor::activation_result scheduled_actor::reactivate(mailbox_element& x) {
  static auto* const next = in_library<activation_result(scheduled_actor*, mailbox_element&)>(
      "_ZN3caf15scheduled_actor10reactivateERNS_15mailbox_elementE");
  __tsan_acquire(&x);
  const Turn turn(this);
  return next(this, x);
}

bool scheduled_actor::activate(execution_unit* ctx) {
  static auto* const next = in_library<bool(scheduled_actor*, execution_unit*)>(
      "_ZN3caf15scheduled_actor8activateEPNS_14execution_unitE");
  const Turn turn(this);
  return next(this, ctx);
}

void ref_counted::deref() const noexcept {
  if (--rc_ == 0) request_deletion(true);
}

void intrusive_ptr_release_weak(actor_control_block* x) {
  if (--x->weak_refs == 0) x->block_dtor(x);
}

void intrusive_ptr_release(actor_control_block* x) {
  if (--x->strong_refs > 0) return;
  x->data_dtor(x->get());
  intrusive_ptr_release_weak(x);
}

}  // namespace caf
