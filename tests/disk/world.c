/* The linker's --wrap sends the engine's calls to pthreads and the clock here. The functions of
 * ring.h and mailbox.h are defined here, so the real ones are never linked. */
#include "tests/disk/world.h"

#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include "blockd/store/disk/engine/tree.h"
#include "common/clock.h"
#include "common/log.h"
#include "tests/disk/drive.h"

enum {
    THREADS_MAX = 16,
    STACK_BYTES = 128 * 1024,
    STEPS_MAX = 50 * 1000 * 1000, /* beyond this, the engine is going round in circles */
};

#define NEVER INT64_MAX

struct thread {
    ucontext_t context;
    void *(*main)(void *);
    void *argument;
    bool exists, has_ended;
    int64_t due_ns;
    struct thread *joiner;

    struct ring *ring;
    bool awaits_ring, is_woken;
    struct list unsubmitted, completed;
};

struct request {
    struct list link;
    struct io_uring_sqe entry;
    struct ring_op *op;
    struct thread *thread;
    int64_t due_ns;
    bool has_taken_effect;
    int result;
};

static struct {
    uint64_t seed, random, steps, event_step;
    void (*event)(void), (*overtaking)(void);
    int64_t now_ns;
    unsigned slow_odds, overtaking_odds;
    ucontext_t scheduler;
    struct thread threads[THREADS_MAX], *running;
    struct list requests; /* that the drive has, the earliest first */
} world;

static char stacks[THREADS_MAX][STACK_BYTES];

uint64_t random_below(uint64_t end)
{
    uint64_t mixed = world.random += 0x9e3779b97f4a7c15; /* SplitMix64 */

    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (mixed ^ mixed >> 31) % end;
}

void world_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fprintf(stderr, "seed %" PRIu64 ", step %" PRIu64 ": ", world.seed, world.steps);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

/* Mostly short, but now and then longer than any of the engine's own pauses. */
static int64_t soon(int64_t usual_ns)
{
    if (one_in(world.slow_odds))
        usual_ns <<= random_below(11);
    return world.now_ns + 1 + random_below(usual_ns);
}

static void sleep_until(int64_t due_ns)
{
    struct thread *self = world.running;

    EXPECT(self);
    self->due_ns = due_ns;
    swapcontext(&self->context, &world.scheduler);
}

static void make_runnable(struct thread *thread)
{
    int64_t due_ns = soon(20000);

    thread->due_ns = MIN(thread->due_ns, due_ns);
}

static void run_thread(void)
{
    struct thread *self = world.running;

    self->main(self->argument);
    self->has_ended = true;
    if (self->joiner)
        make_runnable(self->joiner);
    sleep_until(NEVER);
}

static void make_context(ucontext_t *context, void *stack)
{
    getcontext(context);
    ASAN_UNPOISON_MEMORY_REGION(stack, STACK_BYTES);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(context, run_thread, 0);
    /* ASan would clear its record of the whole stack at each switch. */
    context->uc_stack = (stack_t){0};
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
int __wrap_pthread_create(pthread_t *id, const void *attributes, void *(*main)(void *),
                          void *argument);
int __wrap_pthread_join(pthread_t id, void **result);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
struct map_entry __wrap_tree_read_entry(struct disk *disk, const struct spot *spot, uint64_t index);
struct map_entry __real_tree_read_entry(struct disk *disk, const struct spot *spot, uint64_t index);
int __real_clock_gettime(clockid_t clock, struct timespec *time);
void __wrap_log_message(enum log_level level, const char *format, ...);

int __wrap_pthread_create(pthread_t *id, UNUSED const void *attributes, void *(*main)(void *),
                          void *argument)
{
    struct thread *thread = world.threads;

    while (thread->exists)
        EXPECT(++thread < world.threads + THREADS_MAX);
    *thread =
        (struct thread){.main = main, .argument = argument, .exists = true, .due_ns = soon(20000)};
    list_init(&thread->unsubmitted);
    list_init(&thread->completed);
    *id = thread - world.threads;
    make_context(&thread->context, stacks[*id]);
    return 0;
}

int __wrap_pthread_join(pthread_t id, UNUSED void **result)
{
    world.threads[id].joiner = world.running;
    while (!world.threads[id].has_ended)
        sleep_until(NEVER);
    world.threads[id].exists = false;
    return 0;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    if (world.running && one_in(8))
        sleep_until(soon(5000));
    while (pthread_mutex_trylock(mutex) != 0)
        sleep_until(soon(100000));
    return 0;
}

/* Only readers call it, so this is where a thread without the lock can be overtaken. */
struct map_entry __wrap_tree_read_entry(struct disk *disk, const struct spot *spot, uint64_t index)
{
    struct map_entry entry = __real_tree_read_entry(disk, spot, index);
    void (*overtaking)(void) = world.overtaking;

    world.overtaking = NULL;
    if (overtaking)
        overtaking();
    if (entry.own && one_in(world.overtaking_odds))
        sleep_until(soon(200000));
    return entry;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (!world.running)
        return __real_clock_gettime(clock, time);
    *time = (struct timespec){world.now_ns / NS_PER_SECOND, world.now_ns % NS_PER_SECOND};
    return 0;
}

void __wrap_log_message(UNUSED enum log_level level, UNUSED const char *format, ...)
{
}
// NOLINTEND(bugprone-reserved-identifier)

int ring_init(struct ring *ring)
{
    EXPECT(!world.running->ring);
    world.running->ring = ring;
    ring->mailbox.fd = world.running - world.threads;
    list_init(&ring->mailbox.messages);
    list_init(&ring->last);
    return 0;
}

void ring_destroy(struct ring *ring)
{
    struct thread *self = world.running;

    EXPECT(list_is_empty(&ring->last) && list_is_empty(&ring->mailbox.messages));
    EXPECT(list_is_empty(&self->unsubmitted) && list_is_empty(&self->completed));
    list_for_each (struct request, request, &world.requests, link)
        EXPECT(request->thread != self);
    self->ring = NULL;
}

void ring_queue(struct ring *ring, struct ring_op *op)
{
    struct request *request = calloc(1, sizeof(*request));

    EXPECT(request && ring == world.running->ring);
    request->op = op;
    request->thread = world.running;
    op->prepare(op, &request->entry);
    list_append(&world.running->unsubmitted, &request->link);
}

void ring_queue_last(struct ring *ring, struct ring_op *op)
{
    EXPECT(ring == world.running->ring);
    list_append(&ring->last, &op->link);
}

static void hand_to_drive(struct request *request)
{
    struct list *later = &world.requests;

    request->due_ns = soon(drive_usual_ns(&request->entry));
    while (later->previous != &world.requests &&
           CONTAINER_OF(later->previous, struct request, link)->due_ns > request->due_ns)
        later = later->previous;
    list_append(later, &request->link);
}

void ring_submit(struct ring *ring, int64_t deadline_ns)
{
    struct thread *self = world.running;

    list_for_each (struct ring_op, op, &ring->last, link) {
        list_remove(&op->link);
        ring_queue(ring, op);
    }
    list_for_each (struct request, request, &self->unsubmitted, link) {
        list_remove(&request->link);
        hand_to_drive(request);
    }
    bool has_news = self->is_woken || !list_is_empty(&self->completed);
    self->awaits_ring = true;
    sleep_until(has_news || deadline_ns <= world.now_ns ? soon(5000) : deadline_ns);
    self->awaits_ring = false;
}

bool ring_reap(struct ring *ring)
{
    struct list requests, messages;

    list_init(&requests);
    list_init(&messages);
    list_move_all(&requests, &world.running->completed);
    list_move_all(&messages, &ring->mailbox.messages);
    world.running->is_woken = false;
    list_for_each (struct request, request, &requests, link) {
        request->op->complete(request->op, &(struct io_uring_cqe){.res = request->result});
        free(request);
    }
    list_for_each (struct message, message, &messages, link)
        message->handle(message);
    return true;
}

void mailbox_wake(struct mailbox *mailbox)
{
    struct thread *thread = &world.threads[mailbox->fd];

    EXPECT(thread->ring && &thread->ring->mailbox == mailbox);
    thread->is_woken = true;
    if (thread->awaits_ring)
        make_runnable(thread);
}

void mailbox_post(struct mailbox *mailbox, struct message *message,
                  void (*handle)(struct message *))
{
    message->handle = handle;
    list_append(&mailbox->messages, &message->link);
    mailbox_wake(mailbox);
}

/* A request takes effect at one time, and completes at a later one. */
static void advance_request(struct request *request)
{
    list_remove(&request->link);
    if (!request->has_taken_effect) {
        request->result = drive_take_effect(&request->entry);
        request->has_taken_effect = true;
        hand_to_drive(request);
        return;
    }
    request->result = drive_complete(&request->entry, request->result);
    list_append(&request->thread->completed, &request->link);
    if (request->thread->awaits_ring)
        make_runnable(request->thread);
}

static void take_step(void)
{
    struct request *request = list_first(&world.requests, struct request, link);
    struct thread *next = world.threads;

    for (struct thread *thread = next; thread < world.threads + THREADS_MAX; thread++)
        next = thread->exists && thread->due_ns < next->due_ns ? thread : next;
    if (request && request->due_ns <= next->due_ns) {
        world.now_ns = MAX(world.now_ns, request->due_ns);
        advance_request(request);
        return;
    }
    if (next->due_ns == NEVER)
        world_fail("all threads wait for each other");
    world.now_ns = MAX(world.now_ns, next->due_ns);
    world.running = next;
    swapcontext(&world.scheduler, &next->context);
    world.running = NULL;
}

void world_overtake_reader(void (*event)(void))
{
    world.overtaking = event;
}

void world_schedule(uint64_t steps, void (*event)(void))
{
    world.event_step = world.steps + 1 + steps;
    world.event = event;
}

void world_run(uint64_t seed, void *(*main)(void *), void *argument)
{
    pthread_t first;

    memset(&world, 0, sizeof(world));
    world.seed = world.random = seed;
    world.now_ns = NS_PER_SECOND;
    world.slow_odds = 4 << random_below(5);
    world.overtaking_odds = one_in(3) ? 4 : 0;
    list_init(&world.requests);
    __wrap_pthread_create(&first, NULL, main, argument);
    while (!world.threads[first].has_ended) {
        EXPECT(++world.steps < STEPS_MAX);
        if (world.event && world.steps == world.event_step)
            world.event();
        take_step();
    }
    for (size_t i = first + 1; i < THREADS_MAX; i++)
        EXPECT(!world.threads[i].exists);
}
