// Each setting reaches the optimizer, and the report and the verdict come back.
#include <math.h>

#include "expect.h"

// Optimizes graph text. `report` may be NULL.
static trw_error *attempt(const trw_optimizer *optimizer, const char *text, trw_report **report) {
    trw_graph *graph = graph_of(text), *result = NULL;
    trw_error *error = trw_optimize(optimizer, graph, &result, report);
    trw_graph_free(graph);
    trw_graph_free(result);
    return error;
}

// Whether the text of the result has these words.
static bool gives(const trw_optimizer *optimizer, const char *text, const char *words) {
    trw_graph *graph = graph_of(text), *result;
    trw_bytes *printed;
    OK(trw_optimize(optimizer, graph, &result, NULL));
    OK(trw_graph_to_text(result, &printed));
    bool is_found = strstr(printed->data, words) != NULL;
    trw_bytes_free(printed);
    trw_graph_free(result);
    trw_graph_free(graph);
    return is_found;
}

static void rules_are_chosen_and_reported(void) {
    const char *text = "graph g(x: f32[8]) -> (y) { y = Abs(Abs(Relu(Relu(x)))); }";
    trw_rules *rules = rules_of("rule relu: Relu(Relu(x)) => Relu(x); approx rule abs: Abs(Abs(x)) => Abs(x);");
    trw_optimizer *optimizer = optimizer_of(rules);
    trw_rules_free(rules);
    trw_report *report;
    OK(attempt(optimizer, text, &report));
    EXPECT(report->operators_before == 4 && report->operators_after == 2 && report->cost_after < report->cost_before);
    EXPECT(has(report->summary, "relu (1)") && has(report->json, "\"target\":\"onnx\"") && is(report->explanation, ""));
    trw_report_free(report);

    OK(trw_optimizer_exact(optimizer, true));
    OK(trw_optimizer_explain(optimizer, trw_str("relu")));
    OK(attempt(optimizer, text, &report));
    EXPECT(report->operators_after == 3 && has(report->explanation, "relu"));
    trw_report_free(report);

    OK(trw_optimizer_skip(optimizer, trw_str("relu")));
    OK(attempt(optimizer, text, &report));
    EXPECT(report->operators_after == 4);
    trw_report_free(report);

    OK(trw_optimizer_effort(optimizer, 1001));
    FAILS(attempt(optimizer, text, NULL), ARGUMENT, "not 1001");
    trw_optimizer_free(optimizer);
}

static void a_target_refuses_what_it_lacks(void) {
    const char *text = "graph g(x: f32[8]) -> (y) { y = Sin(Relu(x)); }";
    trw_rules *rules = rules_of("target small extends bare { only Relu; }");
    trw_optimizer *optimizer = optimizer_of(rules);
    OK(trw_optimizer_target(optimizer, trw_str("smal")));
    FAILS(attempt(optimizer, text, NULL), ARGUMENT, "small");
    OK(trw_optimizer_target(optimizer, trw_str("small")));
    FAILS(attempt(optimizer, text, NULL), UNSUPPORTED, "Sin");
    trw_report *report;
    OK(trw_optimizer_partial(optimizer, true));
    OK(attempt(optimizer, text, &report));
    EXPECT(report->unsupported_count == 1);
    trw_report_free(report);
    trw_optimizer_free(optimizer);
    trw_rules_free(rules);
}

static void the_interface_is_changed(void) {
    const char *text = "graph g(x: f32[n, m], k: f32, b: f32 = 2.0) -> (y) {"
                       "    e = Exp(x); s = Sin(Pow(Div(e, k), b)); y = Tanh(s);"
                       "}";
    trw_optimizer *optimizer = optimizer_of(standard);
    OK(trw_optimizer_dim(optimizer, trw_str("n"), 2));
    EXPECT(gives(optimizer, text, "g(x: f32[2, m], k: "));
    OK(trw_optimizer_input_shape(optimizer, trw_str("x"), (int64_t[]){2, 5}, 2));
    EXPECT(gives(optimizer, text, "g(x: f32[2, 5], k: "));
    OK(trw_optimizer_value(optimizer, trw_str("k"), &(trw_tensor){TRW_DTYPE_I32, NULL, 0, &(int32_t){3}, 4}));
    EXPECT(gives(optimizer, text, "g(x: f32[2, 5], b: "));
    OK(trw_optimizer_freeze(optimizer, true));
    EXPECT(gives(optimizer, text, "g(x: f32[2, 5]) -> (y)"));
    OK(trw_optimizer_keep(optimizer, trw_str("s")));
    EXPECT(gives(optimizer, text, "g(x: f32[2, 5]) -> (s)"));
    OK(trw_optimizer_start_from(optimizer, trw_str("e")));
    EXPECT(gives(optimizer, text, "g(e: f32[2, 5]) -> (s)"));
    OK(trw_optimizer_opset(optimizer, 11));
    EXPECT(gives(optimizer, text, "opset 11;"));
    trw_optimizer_free(optimizer);
}

static void a_sample_keeps_what_overflows_in_f32(void) {
    const char *text = "graph g(x: f32[64]) -> (y) { const w: f32[64, 64] = 0.5; y = MatMul(x, w); }";
    trw_optimizer *optimizer = optimizer_of(standard);
    OK(trw_optimizer_dtype(optimizer, TRW_DTYPE_F16));
    EXPECT(gives(optimizer, text, "f16[64] = MatMul("));
    float large[64];
    for (size_t i = 0; i < COUNT(large); i++) large[i] = 30000;
    trw_tensor sample = {TRW_DTYPE_F32, (int64_t[]){64}, 1, large, sizeof large};
    OK(trw_optimizer_sample(optimizer, trw_str("x"), &sample));
    EXPECT(gives(optimizer, text, "f32[64] = MatMul("));
    trw_optimizer_free(optimizer);
}

static double without(void *op, const trw_node *node, double usual) { return is(node->op, op) ? INFINITY : usual; }

static void the_cost_model_chooses(void) {
    const char *text = "graph g(x: f32[8]) -> (y) { y = Mul(x, 2); }";
    trw_rules *rules = rules_of("rule twice: Add(x, x) <=> Mul(x, 2);");
    trw_optimizer *optimizer = optimizer_of(rules);
    OK(trw_optimizer_cost_model(optimizer, without, "Mul"));
    EXPECT(gives(optimizer, text, "Add(x, x)"));
    OK(trw_optimizer_cost_model(optimizer, without, "Add"));
    EXPECT(gives(optimizer, text, "Mul(x, "));
    trw_optimizer_free(optimizer);
    trw_rules_free(rules);
}

static void verifying_names_a_wrong_rule(void) {
    trw_rules *rules = rules_of("rule wrong: Neg(Relu(x)) => Neg(x);");
    trw_optimizer *optimizer = optimizer_of(rules);
    trw_graph *graph = graph_of("graph g(x: f32[2]) -> (y) { y = Neg(Relu(x)); }"), *result;
    trw_report *report;
    trw_bytes *summary;
    OK(trw_optimize(optimizer, graph, &result, &report));
    FAILS(trw_verify(optimizer, graph, result, report, NULL, 0, &summary), MISMATCH, "responsible is `wrong`");
    trw_input positive = {trw_str("x"), {TRW_DTYPE_F32, (int64_t[]){2}, 1, (float[]){1, 2}, 8}};
    OK(trw_verify(optimizer, graph, result, report, &positive, 1, &summary));
    EXPECT(strcmp(summary->data, "verified: the output is unchanged") == 0);
    trw_bytes_free(summary);
    trw_report_free(report);
    trw_graph_free(result);
    trw_graph_free(graph);
    trw_optimizer_free(optimizer);
    trw_rules_free(rules);
}

void test_optimizer(void) {
    rules_are_chosen_and_reported();
    a_target_refuses_what_it_lacks();
    the_interface_is_changed();
    a_sample_keeps_what_overflows_in_f32();
    the_cost_model_chooses();
    verifying_names_a_wrong_rule();
}
