// Assertions, and the objects that most tests start from.
#ifndef EXPECT_H
#define EXPECT_H

#include <tensor_rewrite.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)
#define OK(call) expect_outcome(call, 0, "", __FILE__, __LINE__)
// The call fails with this code, and its diagnostic has these words.
#define FAILS(call, code, words) expect_outcome(call, TRW_CODE_##code, words, __FILE__, __LINE__)
// The call is refused because this parameter is NULL.
#define NEEDS(name, call) FAILS(call, ARGUMENT, "`" name "` is null")

static inline void expect(bool holds, const char *otherwise, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, otherwise);
    abort();
}

static inline bool is(trw_string string, const char *text) {
    return string.size == strlen(text) && strcmp(string.data, text) == 0;
}

static inline bool has(trw_string string, const char *words) { return strstr(string.data, words) != NULL; }

static inline void expect_outcome(trw_error *error, trw_code code, const char *words, const char *file, int line) {
    if (!error) {
        expect(code == 0, "there is no error", file, line);
        return;
    }
    if (error->code != code) fprintf(stderr, "the code is %d\n", (int)error->code);
    expect(error->code == code && has(error->diagnostic, words), error->diagnostic.data, file, line);
    trw_error_free(error);
}

// The built-in rules, which `main` loads.
extern trw_rules *standard;

static inline trw_rules *rules_of(const char *text) {
    trw_source source = {TRW_SOURCE_KIND_TEXT, trw_str("my.rules"), trw_str(text)};
    trw_rules *rules;
    OK(trw_rules_load(&source, 1, &rules));
    return rules;
}

static inline trw_graph *graph_of(const char *text) {
    trw_graph *graph;
    OK(trw_graph_from_bytes(standard, text, strlen(text), NULL, &graph));
    return graph;
}

static inline trw_optimizer *optimizer_of(const trw_rules *rules) {
    trw_optimizer *optimizer;
    OK(trw_optimizer_new(rules, &optimizer));
    return optimizer;
}

static inline const trw_block *main_of(const trw_graph *graph) {
    const trw_block *block;
    OK(trw_graph_main(graph, &block));
    return block;
}

// Each file of tests.
void test_arguments(void);
void test_graphs(void);
void test_loans(void);
void test_optimizer(void);
void test_threads(void);

#endif
