/*
 * For a CPU device. PoCL converts a single float16 in a library call, which is many times slower than the one
 * instruction that Clang has for it. Both round to nearest even.
 */
#if defined __F16C__ && defined __clang__
#undef LOAD_HALF
#undef STORE_HALF
#define LOAD_HALF(pointer, i) __builtin_load_halff((pointer) + (i))
#define STORE_HALF(pointer, i, x) __builtin_store_halff(x, (pointer) + (i))
#endif
