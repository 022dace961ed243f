// A small inference engine that uses the optimizer as its back end. With the library installed:
//
//     cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/engine
//
// engine.cpp is the engine, tiny.rules declares its fused operator and its target, and backend.cpp
// joins the two.
#include <cmath>
#include <iostream>
#include <stdexcept>

#include "backend.h"

namespace {

const size_t BATCH = 5;

void expect(bool holds, const char *otherwise) {
    if (!holds) throw std::runtime_error(otherwise);
}

// Numbers between -1 and 1 that differ with the seed.
Matrix pattern(size_t rows, size_t columns, size_t seed) {
    Matrix matrix{rows, columns, {}};
    for (size_t at = 0; at < rows * columns; at++) matrix.values.push_back(std::sin(float(at * at + seed)));
    return matrix;
}

size_t weight(Program &program, size_t rows, size_t columns) {
    return program.weight(pattern(rows, columns, program.steps.size()));
}

size_t linear(Program &program, size_t x, size_t outputs) {
    size_t w = weight(program, program.steps[x].columns, outputs), b = weight(program, 1, outputs);
    return program.apply(Op::Add, {program.apply(Op::MatMul, {x, w}), b});
}

// Three layers as a framework would export them. The first is normalized, and the last reads both others.
Program network() {
    Program program;
    size_t first = linear(program, program.input(32), 64);
    first = program.apply(Op::Mul, {first, weight(program, 1, 64)});
    first = program.apply(Op::Add, {first, weight(program, 1, 64)});
    first = program.apply(Op::Relu, {first});
    size_t second = program.apply(Op::Relu, {linear(program, first, 16)});
    linear(program, program.apply(Op::Concat, {first, second}), 10);
    return program;
}

// How many of the result's weights are the program's own memory.
size_t uncopied_weights(const Program &program, const Compiled &compiled) {
    size_t count = 0;
    for (const Step &step : program.steps)
        for (const auto &weight : compiled.weights)
            if (step.weight && step.weight->values.data() == weight.second) count++;
    return count;
}

void compile_and_compare(const Program &program) {
    Compiled compiled(program, BATCH);
    std::cout << compiled.report->summary.data << '\n' << compiled.plan->table.data << '\n';
    expect(compiled.main->node_count == 4, "three dense layers and a concat should be left");
    expect(compiled.plan->step_count == 4, "nothing should be copied for the concat");
    expect(uncopied_weights(program, compiled) == 4, "the last two layers should have the engine's weights");

    Matrix input = pattern(BATCH, 32, 0);
    Matrix expected = program.run(input), found = compiled.run(input);
    expect(found.rows == BATCH && found.columns == 10, "the output has another shape");
    for (size_t at = 0; at < found.values.size(); at++)
        expect(std::abs(found.values[at] - expected.values[at]) < 1e-3f, "the outputs differ");
    std::cout << "both programs give the same " << found.values.size() << " numbers\n";
}

} // namespace

int main() try {
    Program program = network();
    compile_and_compare(program);
    for (const Step &step : program.steps) expect(step.weight.use_count() <= 1, "a weight is still on loan");
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
