// An inference engine for matrices, which knows nothing of the optimizer.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

struct Matrix {
    size_t rows, columns;
    std::vector<float> values;
};

// A matrix that lies in memory which another owns. Strides count floats.
template <class Float> struct View {
    Float *data;
    size_t rows, columns, row_stride, column_stride;

    // A single row or column stands for any number of them.
    Float &at(size_t row, size_t column) const {
        return data[row % rows * row_stride + column % columns * column_stride];
    }
};

enum class Op { Input, Weight, Copy, Relu, Add, Mul, MatMul, Concat, Dense };

// Fills `result`. Dense is `x * w + b`, whose negative elements are then multiplied by `slope`.
void run_kernel(Op op, const std::vector<View<const float>> &operands, float slope, View<float> result);

struct Step {
    Op op;
    // The positions of earlier steps.
    std::vector<size_t> operands;
    size_t columns;
    std::shared_ptr<const Matrix> weight;
};

// Steps that read only earlier ones. The last gives the output.
struct Program {
    std::vector<Step> steps;

    // Each adds a step, and gives its position. The input has any number of rows.
    size_t input(size_t columns);
    size_t weight(Matrix matrix);
    size_t apply(Op op, std::vector<size_t> operands);

    // Runs the steps as they stand, each into a matrix of its own.
    Matrix run(const Matrix &input) const;
};
