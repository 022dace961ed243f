// The optimizer as the engine's back end.
#pragma once

#include <tensor_rewrite.h>

#include <map>
#include <memory>

#include "engine.h"

struct Free {
    void operator()(trw_error *own) const { trw_error_free(own); }
    void operator()(trw_rules *own) const { trw_rules_free(own); }
    void operator()(trw_builder *own) const { trw_builder_free(own); }
    void operator()(trw_graph *own) const { trw_graph_free(own); }
    void operator()(trw_optimizer *own) const { trw_optimizer_free(own); }
    void operator()(trw_report *own) const { trw_report_free(own); }
    void operator()(trw_plan *own) const { trw_plan_free(own); }
};

template <class T> using Owned = std::unique_ptr<T, Free>;

// A program that is optimized and planned for one size of batch. Errors are thrown.
struct Compiled {
    Compiled(const Program &program, size_t batch);

    Matrix run(const Matrix &input) const;

    Owned<trw_graph> graph;
    Owned<trw_report> report;
    Owned<trw_plan> plan;
    // These two point into `graph`. The weights are by their values' ids.
    const trw_block *main;
    std::map<size_t, const float *> weights;
};
