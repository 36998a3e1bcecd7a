/* A QEMU plugin that prints how many instructions a program of one thread ran in each function. Distributions
 * ship no header for plugins, so the parts of the interface that it uses are declared here. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

struct qemu_plugin_tb;
struct qemu_plugin_insn;
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb* block);
struct qemu_plugin_insn* qemu_plugin_tb_get_insn(const struct qemu_plugin_tb* block, size_t index);
const char* qemu_plugin_insn_symbol(const struct qemu_plugin_insn* instruction);
void qemu_plugin_register_vcpu_tb_exec_inline(struct qemu_plugin_tb* block, int operation, void* counter,
                                              uint64_t amount);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin,
                                           void (*callback)(uint64_t, struct qemu_plugin_tb*));
void qemu_plugin_register_atexit_cb(uint64_t plugin, void (*callback)(uint64_t, void*), void* data);

int qemu_plugin_version = 1;

/* A hash table by the name's address, with far more slots than a program has functions. */
enum { slots = 1000003 };
static struct {
  const char* name;
  uint64_t instructions;
} functions[slots];

static void count_block(uint64_t plugin, struct qemu_plugin_tb* block) {
  const int add = 0;
  const char* name = qemu_plugin_insn_symbol(qemu_plugin_tb_get_insn(block, 0));
  if (name == NULL) name = "unknown";
  size_t slot = (uintptr_t)name % slots;
  while (functions[slot].name != NULL && functions[slot].name != name) slot = (slot + 1) % slots;
  functions[slot].name = name;
  qemu_plugin_register_vcpu_tb_exec_inline(block, add, &functions[slot].instructions,
                                           qemu_plugin_tb_n_insns(block));
}

static void report(uint64_t plugin, void* data) {
  for (size_t slot = 0; slot < slots; ++slot) {
    if (functions[slot].name != NULL)
      fprintf(stderr, "instructions: %" PRIu64 " %s\n", functions[slot].instructions, functions[slot].name);
  }
}

int qemu_plugin_install(uint64_t plugin, const void* info, int count, char** arguments) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, count_block);
  qemu_plugin_register_atexit_cb(plugin, report, NULL);
  return 0;
}
