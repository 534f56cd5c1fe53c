/* An NCCL net plugin that loads and asks verbs for devices, then declines: it can move no data.
 * Compile with -DNAME='"network name"' -DEXPORTS='EXPORT(7) EXPORT(8)'. */

void **ibv_get_device_list(int *count);
void ibv_free_device_list(void **list);

enum { SUCCESS = 0, INTERNAL_ERROR = 3 };

static int init(void) {
  int count;
  void **list = ibv_get_device_list(&count);
  if (list) ibv_free_device_list(list);
  return INTERNAL_ERROR;
}

static int devices(int *count) {
  *count = 0;
  return SUCCESS;
}

/* Every version of NCCL's table starts with these three members. */
struct table {
  const char *name;
  int (*init)(void);
  int (*devices)(int *count);
  void *others[32];
};

#define EXPORT(version) struct table ncclNetPlugin_v##version = {NAME, init, devices};
EXPORTS
