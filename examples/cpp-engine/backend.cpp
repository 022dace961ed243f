// The whole of the embedding: hand a program over, price the choices, and run the result from its plan.
#include "backend.h"

#include <limits>
#include <stdexcept>
#include <string>

namespace {

const int64_t OPSET = 21;

const std::map<std::string, Op> OPS = {
    {"Relu", Op::Relu},     {"Add", Op::Add},       {"Mul", Op::Mul},
    {"MatMul", Op::MatMul}, {"Concat", Op::Concat}, {"tiny.Dense", Op::Dense},
};

std::string text(trw_string string) { return {string.data, string.size}; }

void check(trw_error *error) {
    Owned<trw_error> owned(error);
    if (owned) throw std::runtime_error(text(owned->diagnostic));
}

// Calls a function whose last parameter is a new object.
template <class T, class Function, class... Arguments>
Owned<T> make(Function function, Arguments... arguments) {
    T *made = nullptr;
    check(function(arguments..., &made));
    return Owned<T>(made);
}

// The optimizer shares the weight, and lets go of it when no graph needs it any more.
const trw_value *lend(trw_builder *builder, const std::shared_ptr<const Matrix> &weight) {
    using Share = std::shared_ptr<const Matrix>;
    int64_t shape[] = {int64_t(weight->rows), int64_t(weight->columns)};
    trw_tensor tensor{TRW_DTYPE_F32, shape, 2, weight->values.data(), weight->values.size() * sizeof(float)};
    trw_loan loan{[](void *share) { delete static_cast<Share *>(share); }, new Share(weight)};
    const trw_value *value;
    check(trw_builder_constant(builder, trw_str(""), &tensor, &loan, &value));
    return value;
}

const trw_value *add_input(trw_builder *builder, size_t columns) {
    trw_dim shape[] = {{-1, trw_str("batch")}, {int64_t(columns), {}}};
    const trw_value *value;
    check(trw_builder_input(builder, trw_str("x"), TRW_DTYPE_F32, shape, 2, &value));
    return value;
}

const trw_value *add_node(trw_builder *builder, Op op, const std::vector<const trw_value *> &operands) {
    trw_string name{};
    for (const auto &known : OPS)
        if (known.second == op) name = trw_str(known.first.c_str());
    trw_attribute axis{};
    axis.name = trw_str("axis");
    axis.kind = TRW_ATTRIBUTE_KIND_INT;
    axis.i = 1;
    size_t attributes = op == Op::Concat ? 1 : 0;
    const trw_value *value;
    check(trw_builder_node(builder, name, operands.data(), operands.size(), &axis, attributes, &value, 1));
    return value;
}

Owned<trw_graph> to_graph(const Program &program, const trw_rules *rules) {
    auto builder = make<trw_builder>(trw_builder_new, rules, OPSET);
    std::vector<const trw_value *> values;
    for (const Step &step : program.steps) {
        std::vector<const trw_value *> operands;
        for (size_t position : step.operands) operands.push_back(values[position]);
        values.push_back(step.op == Op::Input    ? add_input(builder.get(), step.columns)
                         : step.op == Op::Weight ? lend(builder.get(), step.weight)
                                                 : add_node(builder.get(), step.op, operands));
    }
    check(trw_builder_output(builder.get(), trw_str("y"), values.back()));
    return make<trw_graph>(trw_builder_finish, builder.get());
}

// The engine pays for each step and for each number that it touches. Here, every extent is a number.
double cost(void *, const trw_node *node, double) noexcept {
    auto known = OPS.find(text(node->op));
    const trw_type *result = node->results[0]->type;
    if (known == OPS.end() || result->rank != 2) return std::numeric_limits<double>::infinity();
    if (known->second == Op::Concat) return 0; // The plan has its inputs written in place.
    const trw_type *x = node->operands[0]->type;
    bool is_product = known->second == Op::MatMul || known->second == Op::Dense;
    int64_t depth = is_product ? x->shape[x->rank - 1].extent : 1;
    return 1000 + double(depth * result->shape[0].extent * result->shape[1].extent);
}

float slope_of(const trw_node *node) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (text(node->attributes[i].name) == "slope") return node->attributes[i].f;
    return 1;
}

template <class Float> View<Float> view(Float *data, const trw_placement *place) {
    if (place->rank != 2) throw std::runtime_error("the engine has only matrices");
    return {data, size_t(place->shape[0]), size_t(place->shape[1]), place->strides[0] / sizeof(float),
            place->strides[1] / sizeof(float)};
}

} // namespace

Compiled::Compiled(const Program &program, size_t batch) {
    trw_source source{TRW_SOURCE_KIND_PATH, trw_str(RULE_FILE), {}};
    auto rules = make<trw_rules>(trw_rules_load, &source, 1u);
    auto optimizer = make<trw_optimizer>(trw_optimizer_new, rules.get());
    check(trw_optimizer_target(optimizer.get(), trw_str("tiny")));
    check(trw_optimizer_dim(optimizer.get(), trw_str("batch"), int64_t(batch)));
    check(trw_optimizer_cost_model(optimizer.get(), cost, nullptr));

    trw_graph *result;
    trw_report *account;
    check(trw_optimize(optimizer.get(), to_graph(program, rules.get()).get(), &result, &account));
    graph.reset(result);
    report.reset(account);
    plan = make<trw_plan>(trw_plan_new, rules.get(), graph.get(), trw_str("tiny"));

    check(trw_graph_main(graph.get(), &main));
    for (size_t i = 0; i < main->node_count; i++)
        for (size_t j = 0; j < main->nodes[i]->operand_count; j++) {
            const trw_value *operand = main->nodes[i]->operands[j];
            if (operand->constant) weights[operand->id] = static_cast<const float *>(operand->constant->data);
        }
}

Matrix Compiled::run(const Matrix &input) const {
    // This target asks for no alignment but a float's, and has no scale factors.
    std::vector<float> arena(plan->arena_bytes / sizeof(float), std::numeric_limits<float>::quiet_NaN());
    auto write = [&](size_t tensor) {
        return view(&arena[plan->tensors[tensor]->offset / sizeof(float)], plan->tensors[tensor]);
    };
    auto read = [&](size_t tensor) {
        const trw_placement *place = plan->tensors[tensor];
        return view(place->is_constant ? weights.at(place->value_id) : write(tensor).data, place);
    };

    View<const float> given{input.values.data(), input.rows, input.columns, input.columns, 1};
    run_kernel(Op::Copy, {given}, 1, write(plan->inputs[0]));
    for (size_t i = 0; i < plan->step_count; i++) {
        const trw_step *step = plan->steps[i];
        if (step->action == TRW_ACTION_CONCAT) continue;
        std::vector<View<const float>> operands;
        for (size_t j = 0; j < step->read_count; j++) operands.push_back(read(step->reads[j]));
        if (step->action == TRW_ACTION_RUN) {
            const trw_node *node = main->nodes[step->node];
            run_kernel(OPS.at(text(node->op)), operands, slope_of(node), write(step->writes[0]));
        } else {
            run_kernel(Op::Copy, operands, 1, write(step->writes[0]));
        }
    }

    View<const float> found = read(plan->outputs[0]);
    Matrix y{found.rows, found.columns, std::vector<float>(found.rows * found.columns)};
    run_kernel(Op::Copy, {found}, 1, {y.values.data(), y.rows, y.columns, y.columns, 1});
    return y;
}
