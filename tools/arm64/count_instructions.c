/* A QEMU plugin that prints how many instructions a program of one thread ran. Distributions ship no header
 * for plugins, so the parts of the interface that it uses are declared here. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

struct qemu_plugin_tb;
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb* block);
void qemu_plugin_register_vcpu_tb_exec_inline(struct qemu_plugin_tb* block, int operation, void* counter,
                                              uint64_t amount);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin,
                                           void (*callback)(uint64_t, struct qemu_plugin_tb*));
void qemu_plugin_register_atexit_cb(uint64_t plugin, void (*callback)(uint64_t, void*), void* data);

int qemu_plugin_version = 1;
static uint64_t instructions;

static void count_block(uint64_t plugin, struct qemu_plugin_tb* block) {
  const int add = 0;
  qemu_plugin_register_vcpu_tb_exec_inline(block, add, &instructions, qemu_plugin_tb_n_insns(block));
}

static void report(uint64_t plugin, void* data) {
  fprintf(stderr, "instructions: %" PRIu64 "\n", instructions);
}

int qemu_plugin_install(uint64_t plugin, const void* info, int count, char** arguments) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, count_block);
  qemu_plugin_register_atexit_cb(plugin, report, NULL);
  return 0;
}
