/* Reading and printing numbers the same way in every locale. */
#ifndef MIAI_BASE_OS_C_LOCALE_H
#define MIAI_BASE_OS_C_LOCALE_H

/* Switches only the calling thread to the "C" locale, until the result is passed to system_restore_locale. */
void *system_use_c_locale(void);
void system_restore_locale(void *previous);

#endif
