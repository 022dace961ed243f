// A null or bad argument is an error, which says what and where.
#include "expect.h"

static const char RELU[] = "graph g(x: f32[2]) -> (y) { y = Relu(x); }";
static const int64_t TWO[] = {2};
static const float FLOATS[] = {1, 2};
static const trw_tensor PAIR = {TRW_DTYPE_F32, TWO, 1, FLOATS, sizeof FLOATS};

static double usual_cost(void *context, const trw_node *node, double usual) {
    (void)context, (void)node;
    return usual;
}

static void null_is_freed(void) {
    trw_builder_free(NULL);
    trw_bytes_free(NULL);
    trw_cancellation_free(NULL);
    trw_error_free(NULL);
    trw_graph_free(NULL);
    trw_inspection_free(NULL);
    trw_optimizer_free(NULL);
    trw_plan_free(NULL);
    trw_report_free(NULL);
    trw_rules_free(NULL);
    EXPECT(is(trw_str(NULL), ""));
}

static void rules(void) {
    trw_rules *rules = NULL;
    const trw_error *warnings;
    NEEDS("rules", trw_rules_load(NULL, 0, NULL));
    NEEDS("sources", trw_rules_load(NULL, 1, &rules));
    NEEDS("rules", trw_rules_warnings(NULL, &warnings));
    NEEDS("warnings", trw_rules_warnings(standard, NULL));
    trw_source source = {.kind = 0};
    FAILS(trw_rules_load(&source, 1, &rules), ARGUMENT, "0 is not a kind of source");
    FAILS(trw_rules_load(&source, SIZE_MAX, &rules), ARGUMENT, "`sources` is longer than memory");
    source = (trw_source){.kind = TRW_SOURCE_KIND_PATH, .name = trw_str("missing.rules")};
    FAILS(trw_rules_load(&source, 1, &rules), IO, "missing.rules");
    source = (trw_source){TRW_SOURCE_KIND_TEXT, trw_str("my.rules"), trw_str("\xff")};
    FAILS(trw_rules_load(&source, 1, &rules), ARGUMENT, "`text` is not UTF-8");

    source.text = trw_str("rule a: Rleu(x) => x;\nrule b: Neg(x) => y;");
    trw_error *error = trw_rules_load(&source, 1, &rules);
    EXPECT(error && error->code == TRW_CODE_RULES && rules == NULL);
    EXPECT(is(error->file, "my.rules") && error->line == 1 && error->column == 9);
    EXPECT(has(error->message, "Rleu") && has(error->help, "Relu"));
    EXPECT(has(error->diagnostic, "rule a: Rleu(x)") && has(error->diagnostic, "rule b: Neg(x)"));
    EXPECT(error->mistake_count == 2 && error->mistakes[1]->line == 2 && error->mistakes[1]->mistake_count == 0);
    trw_error_free(error);

    OK(trw_rules_warnings(standard, &warnings));
    EXPECT(warnings == NULL);
    rules = rules_of("target t { has Add; }");
    OK(trw_rules_warnings(rules, &warnings));
    EXPECT(warnings && warnings->mistake_count == 1 && warnings->line == 1);
    trw_rules_free(rules);
}

static void graphs(const trw_graph *graph) {
    trw_string path = trw_str("g.onnx"), none = trw_str("");
    trw_graph *made = NULL;
    NEEDS("rules", trw_graph_load(NULL, path, &made));
    NEEDS("graph", trw_graph_load(standard, path, NULL));
    NEEDS("path", trw_graph_load(standard, (trw_string){NULL, 1}, &made));
    FAILS(trw_graph_load(standard, (trw_string){"a\0b", 3}, &made), ARGUMENT, "`path` holds a NUL");
    FAILS(trw_graph_load(standard, trw_str("missing.onnx"), &made), IO, "missing.onnx");
    NEEDS("rules", trw_graph_from_bytes(NULL, RELU, strlen(RELU), NULL, &made));
    NEEDS("data", trw_graph_from_bytes(standard, NULL, 1, NULL, &made));
    NEEDS("graph", trw_graph_from_bytes(standard, RELU, strlen(RELU), NULL, NULL));
    FAILS(trw_graph_from_bytes(standard, RELU, strlen(RELU) - 1, NULL, &made), MODEL, "<bytes>:1:");
    FAILS(trw_graph_from_bytes(standard, "\x08\xff", 2, NULL, &made), MODEL, "<bytes>");
    EXPECT(made == NULL);

    const trw_block *block;
    trw_bytes *bytes;
    NEEDS("graph", trw_graph_main(NULL, &block));
    NEEDS("block", trw_graph_main(graph, NULL));
    NEEDS("graph", trw_graph_function(NULL, none, &block));
    NEEDS("block", trw_graph_function(graph, none, NULL));
    NEEDS("graph", trw_graph_save(NULL, path));
    FAILS(trw_graph_save(graph, trw_str("missing/g.onnx")), IO, "missing");
    NEEDS("graph", trw_graph_to_onnx(NULL, &bytes));
    NEEDS("onnx", trw_graph_to_onnx(graph, NULL));
    NEEDS("graph", trw_graph_to_text(NULL, &bytes));
    NEEDS("text", trw_graph_to_text(graph, NULL));

    trw_inspection *inspection;
    NEEDS("rules", trw_inspection_new(NULL, graph, none, &inspection));
    NEEDS("graph", trw_inspection_new(standard, NULL, none, &inspection));
    NEEDS("inspection", trw_inspection_new(standard, graph, none, NULL));
    FAILS(trw_inspection_new(standard, graph, trw_str("abacus"), &inspection), ARGUMENT, "abacus");
    trw_plan *plan;
    NEEDS("rules", trw_plan_new(NULL, graph, none, &plan));
    NEEDS("graph", trw_plan_new(standard, NULL, none, &plan));
    NEEDS("plan", trw_plan_new(standard, graph, none, NULL));
    FAILS(trw_plan_new(standard, graph, trw_str("abacus"), &plan), ARGUMENT, "abacus");
}

static void inputs(trw_builder *builder) {
    trw_string z = trw_str("z");
    const trw_value *value;
    NEEDS("builder", trw_builder_input(NULL, z, TRW_DTYPE_F32, NULL, 0, &value));
    NEEDS("shape", trw_builder_input(builder, z, TRW_DTYPE_F32, NULL, 1, &value));
    NEEDS("value", trw_builder_input(builder, z, TRW_DTYPE_F32, NULL, 0, NULL));
    FAILS(trw_builder_input(builder, z, 99, NULL, 0, &value), ARGUMENT, "99 is not an element type");
    FAILS(trw_builder_input(builder, z, TRW_DTYPE_UNKNOWN, NULL, 0, &value), ARGUMENT, "0 is not an element type");
    trw_dim negative = {.extent = -2}, both = {3, trw_str("n")};
    FAILS(trw_builder_input(builder, z, TRW_DTYPE_F32, &negative, 1, &value), ARGUMENT, "cannot be -2");
    FAILS(trw_builder_input(builder, z, TRW_DTYPE_F32, &both, 1, &value), ARGUMENT, "needs the extent -1");
    FAILS(trw_builder_input(builder, trw_str("\xc3"), TRW_DTYPE_F32, NULL, 0, &value), ARGUMENT, "not UTF-8");
    FAILS(trw_builder_input(builder, trw_str("x"), TRW_DTYPE_F32, NULL, 0, &value), MODEL, "already named `x`");
}

static void constants(trw_builder *builder) {
    trw_string w = trw_str("w");
    const trw_value *value;
    NEEDS("builder", trw_builder_constant(NULL, w, &PAIR, NULL, &value));
    NEEDS("tensor", trw_builder_constant(builder, w, NULL, NULL, &value));
    NEEDS("value", trw_builder_constant(builder, w, &PAIR, NULL, NULL));
    const int64_t negative[] = {-1}, vast[] = {INT64_MAX, INT64_MAX};
    const struct {
        trw_tensor tensor;
        const char *fault;
    } cases[] = {
        {{TRW_DTYPE_F32, TWO, 1, NULL, 8}, "`data` is null"},
        {{TRW_DTYPE_F32, NULL, 1, FLOATS, 8}, "`shape` is null"},
        {{TRW_DTYPE_F32, (const int64_t *)((uintptr_t)vast + 1), 1, FLOATS, 8}, "`shape` is not aligned"},
        {{TRW_DTYPE_F32, negative, 1, FLOATS, 8}, "cannot be -1"},
        {{TRW_DTYPE_F32, vast, 2, FLOATS, 8}, "8 bytes do not make"},
        {{TRW_DTYPE_F32, TWO, 1, FLOATS, 7}, "7 bytes do not make"},
        {{TRW_DTYPE_F32, TWO, 1, FLOATS, 4096}, "4096 bytes do not make"},
        {{-1, TWO, 1, FLOATS, 8}, "-1 is not an element type"},
        {{TRW_DTYPE_STRING, TWO, 1, FLOATS, 8}, "a tensor of strings"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        FAILS(trw_builder_constant(builder, w, &cases[i].tensor, NULL, &value), ARGUMENT, cases[i].fault);
}

static void nodes(trw_builder *builder, const trw_value *x, const trw_value *stranger) {
    trw_string relu = trw_str("Relu"), leaky = trw_str("LeakyRelu");
    const trw_value *y[2];
    NEEDS("builder", trw_builder_node(NULL, relu, &x, 1, NULL, 0, y, 1));
    NEEDS("operands", trw_builder_node(builder, relu, NULL, 1, NULL, 0, y, 1));
    NEEDS("attributes", trw_builder_node(builder, relu, &x, 1, NULL, 1, y, 1));
    NEEDS("results", trw_builder_node(builder, relu, &x, 1, NULL, 0, NULL, 1));
    FAILS(trw_builder_node(builder, relu, &stranger, 1, NULL, 0, y, 1), ARGUMENT, "operand 0 is not a value of");
    FAILS(trw_builder_node(builder, relu, &x, 1, NULL, 0, y, 2), MODEL, "cannot have 2 results");
    FAILS(trw_builder_node(builder, relu, NULL, 0, NULL, 0, y, 1), MODEL, "Relu");
    FAILS(trw_builder_node(builder, trw_str("Rleu"), &x, 1, NULL, 0, y, 1), MODEL, "unknown operator `Rleu`");

    trw_attribute axis = {.name = trw_str("axis"), .kind = TRW_ATTRIBUTE_KIND_INT, .i = 7};
    FAILS(trw_builder_node(builder, trw_str("Softmax"), &x, 1, &axis, 1, y, 1), MODEL, "7");
    const struct {
        trw_attribute_kind kind;
        const char *fault;
    } cases[] = {
        {0, "not of the kind 0"},
        {TRW_ATTRIBUTE_KIND_GRAPH, "not of the kind 5"},
        {TRW_ATTRIBUTE_KIND_TENSOR, "`tensor` is null"},
        {TRW_ATTRIBUTE_KIND_FLOATS, "`floats` is null"},
        {TRW_ATTRIBUTE_KIND_INTS, "`ints` is null"},
        {TRW_ATTRIBUTE_KIND_STRINGS, "`strings` is null"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        trw_attribute alpha = {.name = trw_str("alpha"), .kind = cases[i].kind, .count = 1};
        FAILS(trw_builder_node(builder, leaky, &x, 1, &alpha, 1, y, 1), ARGUMENT, cases[i].fault);
    }
}

static void builder(const trw_value *stranger) {
    trw_builder *builder;
    NEEDS("rules", trw_builder_new(NULL, 21, &builder));
    NEEDS("builder", trw_builder_new(standard, 21, NULL));
    FAILS(trw_builder_new(standard, -1, &builder), ARGUMENT, "the opset must be from");
    OK(trw_builder_new(standard, 21, &builder));
    const trw_value *x;
    OK(trw_builder_input(builder, trw_str("x"), TRW_DTYPE_F32, &(trw_dim){.extent = 2}, 1, &x));
    inputs(builder);
    constants(builder);
    nodes(builder, x, stranger);

    trw_string y = trw_str("y");
    trw_graph *graph;
    NEEDS("builder", trw_builder_output(NULL, y, x));
    FAILS(trw_builder_output(builder, y, NULL), ARGUMENT, "`value` is not a value of this builder");
    NEEDS("builder", trw_builder_finish(NULL, &graph));
    NEEDS("graph", trw_builder_finish(builder, NULL));
    OK(trw_builder_finish(builder, &graph));
    EXPECT(main_of(graph)->input_count == 1 && main_of(graph)->node_count == 0);
    FAILS(trw_builder_output(builder, y, x), ARGUMENT, "the builder is finished");
    FAILS(trw_builder_finish(builder, &graph), ARGUMENT, "the builder is finished");
    trw_graph_free(graph);
    trw_builder_free(builder);
}

static void settings(trw_optimizer *optimizer) {
    trw_string x = trw_str("x");
    trw_error *(*const by_name[])(trw_optimizer *, trw_string) = {
        trw_optimizer_target, trw_optimizer_skip,    trw_optimizer_start_from,
        trw_optimizer_keep,   trw_optimizer_explain,
    };
    for (size_t i = 0; i < COUNT(by_name); i++) {
        NEEDS("optimizer", by_name[i](NULL, x));
        FAILS(by_name[i](optimizer, trw_str("\xff")), ARGUMENT, "is not UTF-8");
    }
    NEEDS("optimizer", trw_optimizer_exact(NULL, true));
    NEEDS("optimizer", trw_optimizer_partial(NULL, true));
    NEEDS("optimizer", trw_optimizer_freeze(NULL, true));
    NEEDS("optimizer", trw_optimizer_opset(NULL, 21));
    NEEDS("optimizer", trw_optimizer_effort(NULL, 1));
    NEEDS("optimizer", trw_optimizer_dtype(NULL, TRW_DTYPE_F16));
    FAILS(trw_optimizer_dtype(optimizer, 99), ARGUMENT, "99 is not an element type");
    NEEDS("optimizer", trw_optimizer_dim(NULL, x, 1));
    FAILS(trw_optimizer_dim(optimizer, x, -1), ARGUMENT, "cannot be -1");
    NEEDS("optimizer", trw_optimizer_input_shape(NULL, x, TWO, 1));
    NEEDS("shape", trw_optimizer_input_shape(optimizer, x, NULL, 1));
    NEEDS("optimizer", trw_optimizer_value(NULL, x, &PAIR));
    NEEDS("tensor", trw_optimizer_value(optimizer, x, NULL));
    NEEDS("optimizer", trw_optimizer_sample(NULL, x, &PAIR));
    NEEDS("tensor", trw_optimizer_sample(optimizer, x, NULL));
    NEEDS("optimizer", trw_optimizer_cost_model(NULL, usual_cost, NULL));
    NEEDS("cost", trw_optimizer_cost_model(optimizer, NULL, NULL));
    NEEDS("optimizer", trw_optimizer_cancellation(NULL, NULL));
    NEEDS("token", trw_optimizer_cancellation(optimizer, NULL));
    NEEDS("token", trw_cancellation_new(NULL));
    NEEDS("token", trw_cancellation_cancel(NULL));
}

static void optimizer(const trw_graph *graph) {
    trw_optimizer *optimizer;
    NEEDS("rules", trw_optimizer_new(NULL, &optimizer));
    NEEDS("optimizer", trw_optimizer_new(standard, NULL));
    optimizer = optimizer_of(standard);
    settings(optimizer);

    trw_graph *result;
    trw_report *report;
    NEEDS("optimizer", trw_optimize(NULL, graph, &result, &report));
    NEEDS("graph", trw_optimize(optimizer, NULL, &result, &report));
    NEEDS("result", trw_optimize(optimizer, graph, NULL, &report));
    OK(trw_optimize(optimizer, graph, &result, &report));

    trw_bytes *summary;
    NEEDS("optimizer", trw_verify(NULL, graph, result, report, NULL, 0, &summary));
    NEEDS("original", trw_verify(optimizer, NULL, result, report, NULL, 0, &summary));
    NEEDS("result", trw_verify(optimizer, graph, NULL, report, NULL, 0, &summary));
    NEEDS("report", trw_verify(optimizer, graph, result, NULL, NULL, 0, &summary));
    NEEDS("inputs", trw_verify(optimizer, graph, result, report, NULL, 1, &summary));
    NEEDS("summary", trw_verify(optimizer, graph, result, report, NULL, 0, NULL));
    trw_report_free(report);
    trw_graph_free(result);
    trw_optimizer_free(optimizer);
}

void test_arguments(void) {
    trw_graph *graph = graph_of(RELU);
    null_is_freed();
    rules();
    graphs(graph);
    builder(main_of(graph)->inputs[0]);
    optimizer(graph);
    trw_graph_free(graph);
}
