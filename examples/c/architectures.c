// Lists the architectures that the library holds.

#include <inferrel/inferrel.h>
#include <stdio.h>

int main(void) {
  for (size_t number = 0; inferrel_architecture(number); ++number) puts(inferrel_architecture(number));
  return 0;
}
