#include "runtime.h"

#include <pthread.h>
#include <string.h>

#define MAX_SELECTORS 128
#define MAX_SELECTOR_BYTES 96
#define MAX_POOLED 1024

static char selectors[MAX_SELECTORS][MAX_SELECTOR_BYTES];
static pthread_mutex_t selectors_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(object *) last_made;
static atomic_int open_pools;

/* A thread's pools are one stack, on which NULL marks the start of each. */
static _Thread_local object *pooled[MAX_POOLED];
static _Thread_local size_t pooled_count;

void *object_new(const class_info *kind, size_t bytes) {
    REQUIRE(pooled_count > 0, "an %s is made with no autorelease pool in place", kind->name);
    object *self = allocate(bytes);
    self->kind = kind;
    self->references = 1;
    self->made_before = atomic_exchange(&last_made, self);
    return self;
}

void *retain(void *self) {
    ((object *)self)->references++;
    return self;
}

void release(void *self) {
    object *target = self;
    if (target && !target->is_class) {
        int before = target->references--;
        REQUIRE(before > 0, "over-release of an %s", target->kind->name);
        if (before == 1 && target->kind->destroy) {
            target->kind->destroy(target);
        }
    }
}

static void **push(object *entry) {
    REQUIRE(pooled_count < MAX_POOLED, "autorelease pools are not being popped");
    pooled[pooled_count] = entry;
    return (void **)&pooled[pooled_count++];
}

void *autorelease(void *self) {
    REQUIRE(pooled_count > 0, "an %s is autoreleased with no pool in place", ((object *)self)->kind->name);
    push(self);
    return self;
}

EXPORT void *objc_autoreleasePoolPush(void) {
    open_pools++;
    return push(NULL);
}

EXPORT void objc_autoreleasePoolPop(void *pool) {
    while (pooled_count > 0 && pooled[pooled_count - 1]) {
        release(pooled[--pooled_count]);
    }
    REQUIRE(pooled_count > 0 && pool == &pooled[--pooled_count], "the pool to pop is not this thread's innermost");
    open_pools--;
}

__attribute__((destructor)) static void check_nothing_is_left(void) {
    REQUIRE(open_pools == 0, "an autorelease pool is still open at exit");
    for (const object *each = last_made; each; each = each->made_before) {
        REQUIRE(each->references == 0, "leak: an %s is still alive at exit", each->kind->name);
    }
}

void *expect(object *argument, const class_info *kind) {
    REQUIRE(argument && argument->kind == kind, "%s is given where an %s is needed",
            argument ? argument->kind->name : "nil", kind->name);
    REQUIRE(argument->references > 0, "a dead %s is given as an argument", kind->name);
    return argument;
}

EXPORT selector sel_registerName(const char *name) {
    REQUIRE(strlen(name) < MAX_SELECTOR_BYTES, "selector %s is too long", name);
    pthread_mutex_lock(&selectors_lock);
    size_t i = 0;
    while (selectors[i][0] && strcmp(selectors[i], name) != 0) {
        i++;
        REQUIRE(i < MAX_SELECTORS, "there are too many selectors");
    }
    if (!selectors[i][0]) {
        memcpy(selectors[i], name, strlen(name));
    }
    pthread_mutex_unlock(&selectors_lock);
    return selectors[i];
}

EXPORT object *objc_getClass(const char *name) {
    object *const classes[] = {&string_class_object, &process_info_class_object, &options_class_object, NULL};
    for (object *const *each = classes; *each; each++) {
        if (strcmp((*each)->kind->name, name) == 0) {
            return *each;
        }
    }
    refuse("unknown class %s", name);
}

static implementation find_in(const method *methods, selector name) {
    REQUIRE((uintptr_t)name - (uintptr_t)selectors < sizeof selectors, "a selector was never registered");
    while (methods->name && strcmp(methods->name, name) != 0) {
        methods++;
    }
    return system_lacks(name) ? NULL : methods->function;
}

static bool responds(object *self, selector sent, selector name) {
    return find_in(self->kind->methods, name) != NULL;
}

static const class_info root_class = {
    .name = "NSObject",
    .methods =
        (const method[]){
            METHOD("retain", retain), METHOD("release", release), METHOD("respondsToSelector:", responds), {0}},
};

__attribute__((used)) static implementation find_method(object *self, selector name) {
    REQUIRE(self, "%s is sent to nil", name);
    REQUIRE(self->is_class || self->references > 0, "%s is sent to a dead %s", name, self->kind->name);
    REQUIRE(pooled_count > 0, "%s is sent with no autorelease pool in place", name);
    implementation found = find_in(self->kind->methods, name);
    found = found ? found : find_in(root_class.methods, name);
    REQUIRE(found, "unknown selector %s for %s", name, self->kind->name);
    return found;
}

/* Jumps to the method with the caller's registers and stack. No method here takes a floating-point argument. */
__asm__(".pushsection .text\n"
        ".globl objc_msgSend\n"
        ".type objc_msgSend, @function\n"
        "objc_msgSend:\n"
        "push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax\n"
        "call find_method\n"
        "mov %rax, %r11\n"
        "pop %rax; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi\n"
        "jmp *%r11\n"
        ".popsection");
