// Prints the CPU quota that a cgroup tree gives: quota <membership file> <root folder>

#include <cstdio>

#include "cpu/thread_count.h"

int main(int count, char** arguments) {
  if (count != 3) return 2;
  std::printf("%d", halfcore::cgroupQuota(arguments[1], arguments[2]));
  return 0;
}
