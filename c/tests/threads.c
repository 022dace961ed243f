// Threads share what is `const`, and one cancels the run of another.
#include <pthread.h>

#include "expect.h"

static const char TEXT[] = "graph g(x: f32[2, 3]) -> (y) { y = Transpose(Relu(Transpose(x))); }";

typedef struct {
    const trw_optimizer *optimizer;
    const trw_graph *graph;
    const trw_block *walked;
    trw_graph *result;
} Job;

static void *work(void *context) {
    Job *job = context;
    job->walked = main_of(job->graph);
    OK(trw_optimize(job->optimizer, job->graph, &job->result, NULL));
    return NULL;
}

static void an_optimizer_and_a_graph_are_shared(void) {
    trw_optimizer *optimizer = optimizer_of(standard);
    trw_graph *graph = graph_of(TEXT);
    Job jobs[4];
    pthread_t threads[COUNT(jobs)];
    for (size_t i = 0; i < COUNT(jobs); i++) {
        jobs[i] = (Job){.optimizer = optimizer, .graph = graph};
        EXPECT(pthread_create(&threads[i], NULL, work, &jobs[i]) == 0);
    }
    for (size_t i = 0; i < COUNT(jobs); i++) {
        EXPECT(pthread_join(threads[i], NULL) == 0);
        EXPECT(jobs[i].walked == main_of(graph) && main_of(jobs[i].result)->node_count == 1);
        trw_graph_free(jobs[i].result);
    }
    trw_graph_free(graph);
    trw_optimizer_free(optimizer);
}

static pthread_t caller;

static void *cancel(void *token) {
    OK(trw_cancellation_cancel(token));
    return NULL;
}

// Holds the run until another thread has cancelled it.
static double await_cancellation(void *token, const trw_node *node, double usual) {
    (void)node;
    pthread_t other;
    EXPECT(pthread_equal(pthread_self(), caller));
    EXPECT(pthread_create(&other, NULL, cancel, token) == 0 && pthread_join(other, NULL) == 0);
    return usual;
}

static void a_run_is_cancelled(void) {
    trw_optimizer *optimizer = optimizer_of(standard);
    trw_graph *graph = graph_of(TEXT), *result = NULL;
    trw_cancellation *token;
    caller = pthread_self();
    OK(trw_cancellation_new(&token));
    OK(trw_optimizer_cancellation(optimizer, token));
    OK(trw_optimizer_cost_model(optimizer, await_cancellation, token));
    FAILS(trw_optimize(optimizer, graph, &result, NULL), CANCELLED, "cancelled");
    EXPECT(result == NULL);
    trw_cancellation_free(token);
    trw_graph_free(graph);
    trw_optimizer_free(optimizer);
}

void test_threads(void) {
    an_optimizer_and_a_graph_are_shared();
    a_run_is_cancelled();
}
