// Lent bytes are not copied, and are released once. Releasing frees them, so a later read is caught.
#include "expect.h"

static int releases;

static void release(void *bytes) {
    releases++;
    free(bytes);
}

static trw_loan loan_of(size_t size) {
    releases = 0;
    return (trw_loan){release, calloc(size, 1)};
}

static void a_weight_lasts_as_long_as_its_last_holder(void) {
    const int64_t shape[] = {32, 32};
    const size_t size = 32 * 32 * sizeof(float);
    // One byte in, so that it is not aligned.
    trw_loan loan = loan_of(size + 1);
    char *data = (char *)loan.context + 1;
    for (size_t i = 0; i < 32 * 32; i++) memcpy(data + i * sizeof(float), &(float){(float)i}, sizeof(float));

    trw_builder *builder;
    const trw_value *operands[2], *y;
    OK(trw_builder_new(standard, 21, &builder));
    OK(trw_builder_input(builder, trw_str("x"), TRW_DTYPE_F32, &(trw_dim){.extent = 32}, 1, &operands[0]));
    trw_tensor weight = {TRW_DTYPE_F32, shape, 2, data, size};
    OK(trw_builder_constant(builder, trw_str("w"), &weight, &loan, &operands[1]));
    OK(trw_builder_node(builder, trw_str("MatMul"), operands, 2, NULL, 0, &y, 1));
    OK(trw_builder_output(builder, trw_str("y"), y));
    trw_graph *graph, *result;
    OK(trw_builder_finish(builder, &graph));
    trw_builder_free(builder);

    trw_optimizer *optimizer = optimizer_of(standard);
    trw_report *report;
    trw_bytes *summary;
    OK(trw_optimize(optimizer, graph, &result, &report));
    OK(trw_verify(optimizer, graph, result, report, NULL, 0, &summary));
    trw_graph_free(graph);
    EXPECT(releases == 0 && main_of(result)->nodes[0]->operands[1]->constant->data == data);
    trw_graph_free(result);
    EXPECT(releases == 1);
    trw_bytes_free(summary);
    trw_report_free(report);
    trw_optimizer_free(optimizer);
}

static void weights_stay_in_a_lent_model(void) {
    trw_graph *graph = graph_of("graph g(x: f32[64]) -> (y) { const w: f32[64, 64] = 3; y = MatMul(x, w); }");
    trw_bytes *onnx;
    OK(trw_graph_to_onnx(graph, &onnx));
    trw_graph_free(graph);
    trw_loan loan = loan_of(onnx->size);
    memcpy(loan.context, onnx->data, onnx->size);
    OK(trw_graph_from_bytes(standard, loan.context, onnx->size, &loan, &graph));
    const trw_tensor *weight = main_of(graph)->nodes[0]->operands[1]->constant;
    EXPECT(releases == 0 && (uintptr_t)weight->data - (uintptr_t)loan.context < onnx->size);
    trw_graph_free(graph);
    EXPECT(releases == 1);

    OK(trw_graph_from_bytes(standard, onnx->data, onnx->size, &(trw_loan){NULL, NULL}, &graph));
    weight = main_of(graph)->nodes[0]->operands[1]->constant;
    EXPECT((uintptr_t)weight->data - (uintptr_t)onnx->data < onnx->size);
    trw_graph_free(graph);
    trw_bytes_free(onnx);
}

static void a_call_that_fails_ends_its_loan(void) {
    trw_graph *graph;
    trw_loan loan = loan_of(8);
    NEEDS("rules", trw_graph_from_bytes(NULL, loan.context, 8, &loan, &graph));
    EXPECT(releases == 1);
    loan = loan_of(8);
    FAILS(trw_graph_from_bytes(standard, loan.context, 8, &loan, &graph), MODEL, "<bytes>");
    EXPECT(releases == 1);

    trw_builder *builder;
    const trw_value *value;
    OK(trw_builder_new(standard, 21, &builder));
    loan = loan_of(8);
    NEEDS("tensor", trw_builder_constant(builder, trw_str(""), NULL, &loan, &value));
    EXPECT(releases == 1);
    loan = loan_of(8);
    trw_tensor too_long = {TRW_DTYPE_F32, NULL, 0, loan.context, 8};
    FAILS(trw_builder_constant(builder, trw_str(""), &too_long, &loan, &value), ARGUMENT, "8");
    EXPECT(releases == 1);
    trw_builder_free(builder);
}

void test_loans(void) {
    a_weight_lasts_as_long_as_its_last_holder();
    weights_stay_in_a_lent_model();
    a_call_that_fails_ends_its_loan();
}
