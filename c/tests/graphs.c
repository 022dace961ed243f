// Building, walking, writing, inspecting and planning a graph.
#include "expect.h"

static const trw_attribute *attribute(const trw_node *node, const char *name) {
    size_t i = 0;
    while (i < node->attribute_count && !is(node->attributes[i].name, name)) i++;
    EXPECT(i < node->attribute_count);
    return &node->attributes[i];
}

static void what_is_built_comes_back(void) {
    trw_rules *rules = rules_of("op acme.Twice(x) = Add(x, x);");
    trw_builder *builder;
    OK(trw_builder_new(rules, 21, &builder));
    trw_rules_free(rules);
    const trw_value *x, *most, *halves[2];
    trw_dim shape[] = {{-1, trw_str("n")}, {.extent = 4}, {.extent = -1}};
    OK(trw_builder_input(builder, trw_str("x"), TRW_DTYPE_F32, shape, 3, &x));
    float six = 6;
    OK(trw_builder_constant(builder, trw_str(""), &(trw_tensor){TRW_DTYPE_F32, NULL, 0, &six, 4}, NULL, &most));
    six = 0;
    OK(trw_builder_node(builder, trw_str("Clip"), (const trw_value *[]){x, NULL, most}, 3, NULL, 0, &x, 1));
    trw_attribute perm = {trw_str("perm"), TRW_ATTRIBUTE_KIND_INTS, .ints = (int64_t[]){1, 0, 2}, .count = 3};
    OK(trw_builder_node(builder, trw_str("Transpose"), &x, 1, &perm, 1, &x, 1));
    trw_attribute parts = {trw_str("num_outputs"), TRW_ATTRIBUTE_KIND_INT, .i = 2};
    OK(trw_builder_node(builder, trw_str("Split"), &x, 1, &parts, 1, halves, 2));
    EXPECT(has(halves[1]->type->text, "f32[2, n, "));
    OK(trw_builder_node(builder, trw_str("acme.Twice"), &halves[1], 1, NULL, 0, &x, 1));
    OK(trw_builder_output(builder, trw_str("y"), x));
    trw_graph *graph;
    OK(trw_builder_finish(builder, &graph));
    trw_builder_free(builder);

    const trw_block *block = main_of(graph);
    EXPECT(block == main_of(graph) && block->node_count == 4);
    const trw_type *type = block->inputs[0]->type;
    EXPECT(type->kind == TRW_TYPE_KIND_TENSOR && type->dtype == TRW_DTYPE_F32 && type->has_shape && type->rank == 3);
    EXPECT(type->shape[0].extent == -1 && is(type->shape[0].symbol, "n") && type->shape[1].extent == 4);
    EXPECT(type->shape[2].extent == -1 && is(type->shape[2].symbol, ""));
    const trw_node *clip = block->nodes[0], *twice = block->nodes[3];
    EXPECT(clip->opset == 21 && clip->operands[0] == block->inputs[0] && clip->operands[1] == NULL);
    EXPECT(*(const float *)clip->operands[2]->constant->data == 6);
    EXPECT(attribute(block->nodes[1], "perm")->count == 3 && attribute(block->nodes[1], "perm")->ints[0] == 1);
    EXPECT(is(twice->op, "acme.Twice") && twice->operands[0] == block->nodes[2]->results[1]);
    EXPECT(twice->results[0] == block->outputs[0] && is(block->outputs[0]->name, "y"));

    // In ONNX, the declared operator is a local function.
    trw_bytes *onnx;
    trw_graph *read;
    const trw_block *body;
    OK(trw_graph_to_onnx(graph, &onnx));
    OK(trw_graph_from_bytes(standard, onnx->data, onnx->size, NULL, &read));
    trw_bytes_free(onnx);
    OK(trw_graph_function(read, trw_str("acme.Twice"), &body));
    EXPECT(body && body->node_count == 1 && is(body->nodes[0]->op, "Add"));
    OK(trw_graph_function(read, trw_str("Clip"), &body));
    EXPECT(body == NULL);
    trw_graph_free(read);
    trw_graph_free(graph);
}

static void every_kind_of_part_is_walked(void) {
    trw_graph *graph = graph_of("opset acme 1;"
                                "graph g(c: bool, s: sequence(f16[..]), x: f32[2] = [1, 2]) -> (y, z) {"
                                "    const words: string[2] = [\"a\", \"b\\x00c\"];"
                                "    y = If(c, then_branch = graph() -> (t) { t = Neg(x); },"
                                "              else_branch = graph() -> (e) { e = Abs(x); });"
                                "    z = acme.Op(words, f = 0.5, s = \"text\", fs = [1.5], ss = [\"p\", \"q\"],"
                                "                t = tensor(i32[2], [3, 4]));"
                                "}");
    const trw_block *block = main_of(graph);
    const trw_type *sequence = block->inputs[1]->type;
    EXPECT(sequence->kind == TRW_TYPE_KIND_SEQUENCE && sequence->item->dtype == TRW_DTYPE_F16);
    EXPECT(!sequence->item->has_shape && sequence->item->item == NULL);
    const trw_value *x = block->inputs[2];
    EXPECT(x->constant == NULL && x->default_value->shape[0] == 2 && x->default_value->size == 8);

    const trw_attribute *branch = attribute(block->nodes[0], "then_branch");
    EXPECT(branch->kind == TRW_ATTRIBUTE_KIND_GRAPH && branch->graph->nodes[0]->operands[0] == x);

    const trw_node *node = block->nodes[1];
    const trw_string *words = node->operands[0]->constant->data;
    EXPECT(is(words[0], "a") && words[1].size == 3 && memcmp(words[1].data, "b\0c", 4) == 0);
    EXPECT(attribute(node, "f")->kind == TRW_ATTRIBUTE_KIND_FLOAT && attribute(node, "f")->f == 0.5f);
    EXPECT(is(attribute(node, "s")->s, "text") && attribute(node, "fs")->floats[0] == 1.5f);
    EXPECT(attribute(node, "ss")->count == 2 && is(attribute(node, "ss")->strings[1], "q"));
    EXPECT(((const int32_t *)attribute(node, "t")->tensor->data)[1] == 4);
    EXPECT(node->results[0]->type->kind == TRW_TYPE_KIND_UNKNOWN);
    trw_graph_free(graph);
}

static void a_saved_model_is_loaded_and_inspected(void) {
    trw_graph *graph = graph_of("graph g(x: f32[n, 64]) -> (y) { const w: f32[64, 8] = 1; y = Relu(MatMul(x, w)); }");
    OK(trw_graph_save(graph, trw_str("saved.onnx")));
    trw_graph_free(graph);
    OK(trw_graph_load(standard, trw_str("saved.onnx"), &graph));
    trw_bytes *text;
    OK(trw_graph_to_text(graph, &text));
    EXPECT(strstr(text->data, "y: f32[n, 8] = Relu(") && text->size == strlen(text->data));
    trw_bytes_free(text);

    trw_plan *plan;
    FAILS(trw_plan_new(standard, graph, trw_str(""), &plan), UNSUPPORTED, "f32[n, 64]");
    trw_inspection *inspection;
    OK(trw_inspection_new(standard, graph, trw_str("cpu"), &inspection));
    trw_graph_free(graph);
    EXPECT(inspection->operators == 2 && inspection->weight_bytes == 2048 && inspection->cost > 0);
    EXPECT(has(inspection->summary, "MatMul") && has(inspection->json, "\"target\":\"cpu\""));
    trw_inspection_free(inspection);
}

static void a_plan_has_every_action(void) {
    trw_graph *graph = graph_of("graph g(a: f16[1, 2, 4, 8], b: f16[1, 3, 4, 8] {layout = NHWC}) -> (y) {"
                                "    p = MaxPool(a, kernel_shape = [1, 3]);"
                                "    q = MaxPool(b, kernel_shape = [1, 3]);"
                                "    y = Relu(Concat(p, q, p, axis = 1));"
                                "}");
    trw_plan *plan;
    OK(trw_plan_new(standard, graph, trw_str("vpu"), &plan));
    const trw_action actions[] = {TRW_ACTION_RUN,  TRW_ACTION_CONVERT, TRW_ACTION_RUN,
                                  TRW_ACTION_COPY, TRW_ACTION_CONCAT,  TRW_ACTION_RUN};
    EXPECT(plan->step_count == COUNT(actions) && plan->input_count == 2 && plan->output_count == 1);
    for (size_t i = 0; i < COUNT(actions); i++) EXPECT(plan->steps[i]->action == actions[i]);
    EXPECT(plan->steps[1]->node == SIZE_MAX && is(main_of(graph)->nodes[plan->steps[5]->node]->op, "Relu"));

    const trw_placement *b = plan->tensors[plan->inputs[1]];
    EXPECT(is(b->name, "b") && b->value_id == main_of(graph)->inputs[1]->id && b->dtype == TRW_DTYPE_F16);
    trw_graph_free(graph);
    EXPECT(b->rank == 4 && b->shape[1] == 3 && b->strides[1] == 2 && b->order[3] == 1 && b->scale == 1);
    const trw_buffer *buffer = plan->buffers[b->buffer];
    EXPECT(buffer->tensor == plan->inputs[1] && buffer->offset == b->offset && buffer->last_step == 1);
    EXPECT(buffer->bytes == 192 && buffer->offset + buffer->bytes <= plan->arena_bytes && plan->alignment >= 16);
    EXPECT(has(plan->table, "convert") && has(plan->json, "\"arena_bytes\""));
    trw_plan_free(plan);
}

void test_graphs(void) {
    what_is_built_comes_back();
    every_kind_of_part_is_walked();
    a_saved_model_is_loaded_and_inspected();
    a_plan_has_every_action();
}
