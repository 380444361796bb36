// A library that calls back into the program: as a tool when it is loaded, and from its destructor.
extern "C" {
void (*on_load)(void* tables);
void (*on_destruction)();

bool OnLoad(void* tables) {
  on_load(tables);
  return true;
}
}

__attribute__((destructor)) static void destruct() {
  if (on_destruction) on_destruction();
}
