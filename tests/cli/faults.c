/* Preloaded into the command, it makes something go wrong when a file's bytes have just been written.
 * FAULT_AT counts those moments from 1. FAULT_SIGNAL is then raised; without it, the disk is full.
 * FAULT_NO_LINKS refuses hard links, as Android does. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int descriptor) {
  static int calls;
  (void)descriptor;
  if (++calls != atoi(getenv("FAULT_AT"))) return 0;
  if (getenv("FAULT_SIGNAL") != NULL) return raise(atoi(getenv("FAULT_SIGNAL")));
  errno = ENOSPC;
  return -1;
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  if (getenv("FAULT_NO_LINKS") == NULL) return (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
  errno = EPERM;
  return -1;
}
