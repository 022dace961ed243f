#include "engine.h"

#include <algorithm>
#include <stdexcept>

namespace {

float product(View<const float> x, View<const float> w, size_t row, size_t column) {
    float sum = 0;
    for (size_t k = 0; k < x.columns; k++) sum += x.at(row, k) * w.at(k, column);
    return sum;
}

float element(Op op, const std::vector<View<const float>> &x, float slope, size_t i, size_t j) {
    switch (op) {
    case Op::Copy: return x[0].at(i, j);
    case Op::Relu: return std::max(x[0].at(i, j), 0.0f);
    case Op::Add: return x[0].at(i, j) + x[1].at(i, j);
    case Op::Mul: return x[0].at(i, j) * x[1].at(i, j);
    case Op::MatMul: return product(x[0], x[1], i, j);
    case Op::Concat: return j < x[0].columns ? x[0].at(i, j) : x[1].at(i, j - x[0].columns);
    case Op::Dense: {
        float y = product(x[0], x[1], i, j) + x[2].at(0, j);
        return y < 0 ? y * slope : y;
    }
    default: throw std::logic_error("inputs and weights have no kernel");
    }
}

} // namespace

void run_kernel(Op op, const std::vector<View<const float>> &operands, float slope, View<float> result) {
    for (size_t i = 0; i < result.rows; i++)
        for (size_t j = 0; j < result.columns; j++) result.at(i, j) = element(op, operands, slope, i, j);
}

size_t Program::input(size_t columns) {
    steps.push_back({Op::Input, {}, columns, nullptr});
    return steps.size() - 1;
}

size_t Program::weight(Matrix matrix) {
    auto shared = std::make_shared<const Matrix>(std::move(matrix));
    steps.push_back({Op::Weight, {}, shared->columns, shared});
    return steps.size() - 1;
}

size_t Program::apply(Op op, std::vector<size_t> operands) {
    size_t columns = steps[operands.back()].columns;
    if (op == Op::Concat) columns += steps[operands.front()].columns;
    steps.push_back({op, std::move(operands), columns, nullptr});
    return steps.size() - 1;
}

Matrix Program::run(const Matrix &input) const {
    std::vector<Matrix> results;
    for (const Step &step : steps) {
        if (step.operands.empty()) {
            results.push_back(step.weight ? *step.weight : input);
            continue;
        }
        std::vector<View<const float>> operands;
        for (size_t position : step.operands) {
            const Matrix &x = results[position];
            operands.push_back({x.values.data(), x.rows, x.columns, x.columns, 1});
        }
        Matrix y{input.rows, step.columns, std::vector<float>(input.rows * step.columns)};
        run_kernel(step.op, operands, 1, {y.values.data(), y.rows, y.columns, y.columns, 1});
        results.push_back(std::move(y));
    }
    return results.back();
}
