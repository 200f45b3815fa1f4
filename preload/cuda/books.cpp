#include "preload/cuda/books.h"

namespace whyoom::cuda {
namespace {

std::atomic<Books*> instance = nullptr;

}  // namespace

Books& Books::get() {
  Books* books = instance.load(std::memory_order_acquire);
  if (books != nullptr) return *books;
  auto* made = new Books;  // never destroyed: hooks run until the process is gone
  if (instance.compare_exchange_strong(books, made)) return *made;
  delete made;
  return *books;
}

void Books::forget_after_fork() { instance = nullptr; }

}  // namespace whyoom::cuda
