/* The library's one lock, which guards short changes to shared lists. A fork waits for it, so a child finds it free. */
#ifndef MIAI_ONNXRUNTIME_LOCK_H
#define MIAI_ONNXRUNTIME_LOCK_H

void library_lock(void);
void library_unlock(void);

#endif
