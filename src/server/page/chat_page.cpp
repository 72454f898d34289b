#include "server/page/chat_page.h"

namespace inferrel {

std::string_view chat_page() {
  return
#include "server/page/page.inc"
      ;
}

}  // namespace inferrel
